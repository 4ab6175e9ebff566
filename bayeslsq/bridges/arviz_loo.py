"""Moved to `arviz.library`."""

from bayeslsq.bridges.arviz.library import elpd_data

__all__ = ["elpd_data"]
