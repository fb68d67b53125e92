"""Coordinate reference systems and vector layers."""
