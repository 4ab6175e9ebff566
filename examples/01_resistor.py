"""Estimate a resistance from five readings: all at once, and one reading at a time.

The readings are from an exercise in a Coursera course on state estimation.
"""

from pathlib import Path

import matplotlib.pyplot as plt

import bayeslsq as bl

HERE = Path(__file__).resolve().parent

model = bl.Model.from_file(HERE.parent / "models" / "ohm.toml")
data = bl.read(HERE / "data" / "ohm.csv", model)

# With flat priors the fit is ordinary least squares.
batch = model.replace(priors={"R": bl.Flat(), "b": bl.Flat()}).fit(data)

# Recursive least squares starts from the priors and absorbs one reading at a time.
history = model.prior.track(data)
recursive = history.posterior

print(recursive, end="\n\n")
print("After each line of the file:", history.mean.round(4), sep="\n", end="\n\n")
print(
    f"Batch least squares: R = {batch.mean['R']:.4f}. Recursive: R = {recursive.mean['R']:.4f}.\n"
    "They differ only because the recursive fit starts from priors, which count as extra readings.\n"
    "The prior on b pulls the offset towards 0, and the slope rises to keep the line on the data;\n"
    "that slightly outweighs the pull of the prior on R towards 4. The order of the work plays no part:\n"
    f"one batch fit with the same priors gives R = {model.fit(data).mean['R']:.4f} too."
)

figure, (left, right) = plt.subplots(1, 2, figsize=(9.6, 4.0), layout="constrained", sharey=True)
bl.plot.fit(batch, data, residuals=False, ax=left).set_title("Batch least squares")
bl.plot.updates(recursive, data, ax=right).set_title("Recursive: the line after each measurement")
figure.savefig("resistor.png", dpi=110)
print("\nSaved resistor.png")
