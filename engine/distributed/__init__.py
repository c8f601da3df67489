"""Several processes: starting them, their rendezvous and heartbeat, collectives, and stop signals."""
