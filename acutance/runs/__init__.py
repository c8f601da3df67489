"""What stands between a command line and an experiment: the run folder, the plan, and the standard handlers."""
