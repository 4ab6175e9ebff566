"""Fit y = a * exp(b*x) through its logarithm, and derive a doubling distance.

The readings are from a blog post on least squares by matrix operations.
"""

from pathlib import Path

import bayeslsq as bl

model = bl.exponential()  # Flat priors, and an unknown relative error.
data = bl.read(Path(__file__).resolve().parent / "data" / "exponential.csv", model)
post = model.fit(data)

# log(a) is a Student-t, so `a` has no mean. Its median and interval are exact.
print(bl.describe(post, data, derived={"doubling": "log(2)/b"}))

lower, upper = post.predict({"x": 0.5}).observation.interval(0.95)
print(f"\nWith probability 95 %, a new reading at x = 0.5 lies between {lower[0]:.4f} and {upper[0]:.4f}.")

bl.plot.fit(post, data).figure.savefig("exponential.png", dpi=110)
print("Saved exponential.png")
