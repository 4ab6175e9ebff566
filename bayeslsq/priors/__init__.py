"""What is assumed of the parameters before any data."""
