"""Moved to `pymc.library`."""

from bayeslsq.bridges.pymc.library import run_nuts

__all__ = ["run_nuts"]
