"""One folder a paper. Nothing lists them: a folder's `network` and `commands` are imported where they are needed."""
