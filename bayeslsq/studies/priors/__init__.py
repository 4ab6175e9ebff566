"""What the priors imply, and how much the results owe to them."""
