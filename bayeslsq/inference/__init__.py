"""From a prior and a triangle of data to distributions."""
