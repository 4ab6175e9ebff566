"""From a user's table to the rows of a linear model."""
