"""Hydra settings: one root file a command, and the groups that they share."""
