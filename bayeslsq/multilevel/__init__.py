"""Group effects: how their rows are kept (`cells`), and how they are integrated out (`nested`, `crossed`)."""
