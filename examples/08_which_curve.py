"""Ask which curve fits the exponential data: a line, a parabola, a power law or an exponential."""

from pathlib import Path

import bayeslsq as bl

data = bl.read(Path(__file__).parent / "data" / "exponential.csv")

curves = {
    "line": bl.polynomial(1),
    "parabola": bl.polynomial(2),
    "power law": bl.power_law(),
    "exponential": bl.exponential(),
}
print("With flat priors, only leave-one-out can rank them:")
print(bl.compare(curves, data), end="\n\n")

# Evidence needs proper priors, and depends on them. These say that y is of order 0.1 or less.
on_y = {"priors": bl.Normal(0, sd=0.5), "noise_sd": bl.HalfNormal(0.02)}
on_log_y = {"priors": bl.Normal(0, sd=5), "log_noise_sd": bl.HalfNormal(0.2)}
comparison = bl.compare(
    {
        "line": bl.polynomial(1, **on_y),
        "parabola": bl.polynomial(2, **on_y),
        "power law": bl.power_law(**on_log_y),
        "exponential": bl.exponential(**on_log_y),
    },
    data,
)
print("With proper priors there are Bayes factors too:")
print(comparison, end="\n\n")
print("A new reading at x = 0.8, averaged over the curves:")
print(comparison.predict({"x": [0.8]}).summary()["observation"][["median", "lower", "upper"]])
