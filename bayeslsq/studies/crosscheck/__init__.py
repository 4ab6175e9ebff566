"""Check the exact posterior and a sampler against each other."""

from bayeslsq.studies.crosscheck.result import CrossCheck
from bayeslsq.studies.crosscheck.run import crosscheck

__all__ = ["CrossCheck", "crosscheck"]
