"""The distributions that users are handed, with SciPy's method names."""
