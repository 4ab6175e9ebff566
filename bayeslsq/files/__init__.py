"""Data tables, model files and saved fits."""
