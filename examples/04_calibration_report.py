"""Calibrate a photometer against standards, measure an unknown sample, and write a page to hand in.

The readings are made up.
"""

import bayeslsq as bl

standards = {
    "concentration": [0, 0, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10],
    "signal": [3.1, 1.9, 43.0, 44.2, 89.4, 86.1, 127.6, 128.3, 172.9, 171.0, 211.3, 214.6],
}
model = bl.Model(
    "signal = blank + sensitivity*concentration",
    priors={"blank": bl.Flat(), "sensitivity": bl.Flat()},
    units={"concentration": "mg/L", "signal": "mV"},
)
post = model.fit(standards)
print(bl.describe(post, standards), end="\n\n")

# Three readings of one unknown sample.
print(bl.invert(post, [101.2, 103.5, 99.8]), end="\n\n")

print(f"P(the blank is above zero) = {bl.probability(post, 'blank > 0'):.3f}")

bl.write_report(
    post,
    standards,
    "calibration.html",
    title="Photometer calibration",
    derived={"blank equivalent": "blank/sensitivity"},
)
print("Saved calibration.html")
