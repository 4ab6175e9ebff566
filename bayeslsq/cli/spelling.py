"""Read option values: pairs, and priors or dynamics spelt as in Python. Nothing is evaluated."""

import ast
import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any

import click

import bayeslsq as bl
from bayeslsq.design.functions import FUNCTIONS
from bayeslsq.errors import ModelError, suggestion
from bayeslsq.files.records import CLASSES

_LONGEST_CALL = 10_000
#: All that a model file can name, and the priors on coefficients.
_CLASSES = {
    made.__name__: made for made in (bl.Normal, bl.JointNormal, bl.NoiseScaled, bl.GPrior, *CLASSES.values())
}


def read_call(text: str, known: Mapping[str, Callable[..., Any]] = _CLASSES) -> Any:
    """Return what a call such as ``Normal(4, sd=3)`` makes. Its arguments may be literals or such calls."""
    try:
        if len(text) > _LONGEST_CALL:
            raise ModelError(f"An option's value is over {_LONGEST_CALL:,} characters. Use a model file.")
        return _value(ast.parse(text.strip(), mode="eval").body, known)
    except bl.BayesLsqError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ModelError(
            f"Cannot read {text[:100]!r}. Write it with plain numbers and quoted text, as in "
            "Normal(4, sd=3) or Window('10min', time='t')."
        ) from None


def _value(node: ast.expr, known: Mapping[str, Callable[..., Any]]) -> Any:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if not isinstance(call.func, ast.Name):
        return ast.literal_eval(node)
    name = next((name for name in known if name.lower() == call.func.id.lower()), None)
    if name is None:
        # A near name may be another distribution altogether, as HalfCauchy is to Cauchy.
        alike = [name for name in known if abs(len(name) - len(call.func.id)) < 2]
        slip = suggestion(call.func.id, get_close_matches(call.func.id, alike, 1, cutoff=0.8))
        choices = f" There are {', '.join(known)}." if call is node else " Put quotes around text."
        hint = slip or choices
        raise ModelError(f"{call.func.id!r} is not a prior or a kind of dynamics.{hint}")
    arguments = [_value(argument, known) for argument in call.args]
    keywords = {str(keyword.arg): _value(keyword.value, known) for keyword in call.keywords}
    signature = inspect.signature(known[name])
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        shown = [
            f"{key}=..." if parameter.kind is parameter.KEYWORD_ONLY else key
            for key, parameter in signature.parameters.items()
            if parameter.kind is not parameter.VAR_POSITIONAL
        ]
        raise ModelError(f"The form is {name}({', '.join(shown)}): {error}.") from None
    return known[name](*arguments, **keywords)


def read_noise(text: str) -> Any:
    """Return a number, a prior on sigma, or else the text: a column, or an expression of columns."""
    try:
        return float(text)
    except ValueError:
        # A heading such as "sd (V)" has brackets too, and so has sqrt(N).
        name, bracket, _ = text.partition("(")
        is_call = bracket and name.isidentifier() and name not in FUNCTIONS
        return read_call(text) if is_call and suggestion(name, _CLASSES) else text


def split(text: str, separator: str = ",") -> list[str]:
    """Split text at a separator, but not within brackets, as in ``bs(x, df=4)``, or backticks."""
    parts, depth, quoted = [""], 0, False
    for mark in text:
        quoted ^= mark == "`"
        depth += 0 if quoted else (mark in "([{") - (mark in ")]}")
        if mark == separator and not depth and not quoted:
            parts.append("")
        else:
            parts[-1] += mark
    return [part.strip() for part in parts]


def pairs(read: Callable[[str], Any] = str) -> Callable[..., dict[str, Any]]:
    """Return a callback that gathers a repeated ``NAME=VALUE`` option into a dict."""

    def gather(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
        gathered = {}
        for text in texts:
            name, *rest = split(text, "=")
            if not name or not rest:
                raise click.BadParameter(f"write it as {option.metavar}, not {text!r}.")
            if name in gathered:
                raise click.BadParameter(f"{name!r} is given twice.")
            gathered[name] = read(text.lstrip().removeprefix(name).partition("=")[2].strip())
        return gathered

    return gather


def named_expressions(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """Gather expressions, each of which may have a name, as in ``G=1/R``."""
    gathered: dict[str, str] = {}
    for text in texts:
        name, *rest = split(text, "=")
        is_named = rest and rest[0] and not name.endswith(("<", ">", "!"))  # b>=0 is a comparison.
        name, expression = (name, "=".join(rest)) if is_named else (text.strip(), text.strip())
        if gathered.setdefault(name, expression) != expression:
            raise click.BadParameter(f"{name!r} is given twice.")
    return gathered


def single(read: Callable[[str], Any]) -> Callable[..., Any]:
    """Return a callback that reads an option's value, if it has one."""
    return lambda ctx, option, text: None if text is None else read(text)
