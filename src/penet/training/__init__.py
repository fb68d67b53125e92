"""The Lightning trainer and its callbacks."""
