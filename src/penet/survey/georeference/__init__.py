"""Bringing a survey's cameras and its cloud into one frame, and checking that they agree."""
