"""One file a system: its data, its task, and which handlers to attach."""
