"""Quantities and probabilities that are derived from the parameters."""
