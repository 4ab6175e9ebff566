"""Inverse prediction: the x that gave some readings."""
