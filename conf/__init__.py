"""Hydra settings: one root file a command, and the groups that they share."""

from pathlib import Path

CONF = Path(__file__).parent
