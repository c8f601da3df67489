"""One file a system: its data, its task and its handlers. `acutance train` finds them by listing this folder."""
