"""Plots on Matplotlib, as ``bayeslsq.plot.<name>``. Each draws on `ax`, or on new axes, and returns them."""

from bayeslsq.report.plots.effects import group_effects
from bayeslsq.report.plots.fitted import fit, residuals, updates
from bayeslsq.report.plots.posteriors import ellipse, history, prior_posterior
from bayeslsq.report.plots.studies import crosscheck, cusum, ranks, sensitivity

__all__ = [
    "crosscheck",
    "cusum",
    "ellipse",
    "fit",
    "group_effects",
    "history",
    "prior_posterior",
    "ranks",
    "residuals",
    "sensitivity",
    "updates",
]
