"""Trained networks applied to photos."""
