"""Which model predicts best: exact leave-one-out, ranking, and averaged predictions."""
