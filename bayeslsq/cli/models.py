"""What the argument MODEL stands for."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from bayeslsq.cli.missing_priors import refuse_with_command
from bayeslsq.cli.spelling import read_call, split
from bayeslsq.errors import BayesLsqError, FileError, ModelError, listing, suggestion
from bayeslsq.files.model_file import read_recipe
from bayeslsq.files.records import CURVES, Recipe, model_from_recipe
from bayeslsq.files.saved import load
from bayeslsq.internals import reader_of
from bayeslsq.model import Model
from bayeslsq.posterior import Posterior
from bayeslsq.priors.joint import OTHERS, PriorKey

_NOISE_KEYS = ("noise_sd", "log_noise_sd", "response_sd", "noise_cov")


def is_saved_fit(text: str) -> bool:
    """Tell whether MODEL names a saved fit. No TOML file starts with a brace."""
    if not os.path.isfile(text):
        return text.lower().endswith(".json")
    with open(text, "rb") as file:
        return file.read(1) == b"{"


def starting_point(text: str, changes: dict[str, Any]) -> Posterior:
    """Return a saved fit, or the prior of a model."""
    if not is_saved_fit(text):
        return model_from(text, changes).prior
    if changes:
        raise ModelError(
            f"{text!r} is a saved fit, so its model cannot change. Leave out the model's options."
        )
    return load(text)


def model_from(text: str, changes: dict[str, Any]) -> Model:
    """Return the model of a TOML file, a curve, a formula or an equation, with the options laid over it."""
    recipe = _recipe(text)
    keywords = recipe.keywords
    if changes.keys() & _NOISE_KEYS:
        for key in _NOISE_KEYS:
            keywords.pop(key, None)
    given = {_prior_key(name): prior for name, prior in changes.get("priors", {}).items()}
    replaced = _names_in(given)
    kept = [key for key in keywords.get("priors", {}) if not _names_in([key]) <= replaced]
    for key, value in changes.items():
        if key == "priors":
            both = keywords.get(key, {}) | given
            keywords[key] = {names: both[names] for names in both if names in kept or names in given}
        else:
            keywords[key] = keywords.get(key, {}) | value if isinstance(value, dict) else value
    if recipe.args == (text,) and "~" not in text and not given.keys() - {OTHERS}:
        refuse_with_command(text, keywords.get("columns", {}))
    model = model_from_recipe(recipe)
    if OTHERS in given and kept and _names_in(model.priors).issuperset(model.names or _terms(model)):
        raise ModelError(
            f"--prior '*=...' is for coefficients that have no prior, and in {text!r} there are none. To "
            f"replace the priors of {listing(kept)}, name each in a --prior."
        )
    return model


def _terms(model: Model) -> list[str]:
    """Return the terms of a formula, which has no coefficients until it has met data."""
    from bayeslsq.design.formula.statement import parse_formula

    return [":".join(term) or "Intercept" for term in parse_formula(reader_of(model).design.text).terms]


def _names_in(keys: Iterable[PriorKey]) -> set[str]:
    return {name for key in keys for name in ([key] if isinstance(key, str) else key)}


def _prior_key(text: str) -> PriorKey:
    names = [name.removeprefix("`").removesuffix("`") for name in split(text)]
    return names[0] if len(names) == 1 else tuple(names)


def _recipe(text: str) -> Recipe:
    curve = re.fullmatch(r"(\w+)(\(.*\))?", text.strip(), re.DOTALL)
    if curve and curve[1] in CURVES and "~" not in text:
        return read_call(text, {curve[1]: _curve(curve[1])})
    if is_saved_fit(text) and os.path.exists(text):
        raise ModelError(f"{text!r} is a saved fit, not a model. To add rows to it, use `bayeslsq update`.")
    if text.lower().endswith(".toml") or os.path.exists(text):
        try:
            return read_recipe(text)
        except BayesLsqError as error:
            if text.lower().endswith(".toml"):
                raise
            raise ModelError(
                f"{text!r} stands where MODEL should. If it holds the data, swap the arguments: MODEL comes "
                f"first, then DATA.\nRead as a model file, it fails: ",
                error,
            ) from None
    if "~" in text or "=" in text:
        return Recipe(Model, text)
    raise FileError(
        f"There is no model file {text[:100]!r}.{suggestion(text, CURVES)} MODEL is a TOML file, a formula "
        "such as 'y ~ x', an equation such as 'y = a + b*x' with --prior options, or one of the curves "
        "exponential, power_law, logarithmic and 'polynomial(2)'."
    )


def _curve(name: str) -> Callable[..., Recipe]:
    """Return a function with the arguments that MODEL may give a curve. The options give the others."""
    if name == "polynomial":
        return lambda degree, x="x", y="y": Recipe(CURVES[name], degree=degree, x=x, y=y)
    return lambda x="x", y="y": Recipe(CURVES[name], x=x, y=y)
