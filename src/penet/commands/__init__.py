"""One module a sub-command: its `Settings`, and a `run` that imports its work when called."""
