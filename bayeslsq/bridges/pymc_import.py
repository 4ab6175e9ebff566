"""Moved to `pymc.importer`."""

from bayeslsq.bridges.pymc.importer import from_pymc

__all__ = ["from_pymc"]
