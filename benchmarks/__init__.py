"""Benchmarks against peer packages. Run them with ``python -m benchmarks``."""
