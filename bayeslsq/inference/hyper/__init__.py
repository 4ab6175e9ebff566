"""Posteriors that are Gaussian once a few hyperparameters are fixed, and are mixed over those.

A kind of model says what its triangle is at given hyperparameters, as a `conditional.Reducer`. `mixing`
integrates over them, and `solution` answers questions from that integral.
"""
