"""Prove from a PyMC model's graph how an expression depends on the unknowns.

Each operation that an unknown passes through must be one that is known to keep the form in question.
No value is tried, so an expression that bends only far from the data is still refused.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslsq.bridges.pymc_library import pt, pytensor
from bayeslsq.errors import UnsupportedError, listing
from bayeslsq.kernels import Array


class _Rule(NamedTuple):
    """The inputs that an operation is linear in: all together, or for a product any one at a time."""

    slots: slice
    is_product: bool = False


_RULES = {
    name: rule
    for names, rule in {
        "Add Sub Neg Identity MakeVector Join": _Rule(slice(None)),
        "Cast DimShuffle Reshape SpecifyShape DeepCopyOp Assert Alloc Repeat Split": _Rule(slice(1)),
        "Subtensor AdvancedSubtensor AdvancedSubtensor1 Sum CumOp ExtractDiag AllocDiag": _Rule(slice(1)),
        "IncSubtensor AdvancedIncSubtensor AdvancedIncSubtensor1": _Rule(slice(2)),
        "Switch Second": _Rule(slice(1, None)),
        "Mul Dot BatchedDot Einsum": _Rule(slice(None), is_product=True),
        "TrueDiv": _Rule(slice(1), is_product=True),
        "Solve SolveTriangular": _Rule(slice(1, 2), is_product=True),
    }.items()
    for name in names.split()
}
_POWERS = {"Sqrt": 0.5, "Sqr": 2.0, "Reciprocal": -1.0, "Abs": 1.0, "Sign": 0.0}


class NoSuchForm(Exception):
    """An expression is not of the form asked for. The text says why, and names the variables."""


class Graph:
    """A model's expressions as functions of its free variables, with its data as they now stand.

    Attributes
    ----------
    inputs : dict
        A symbol for each free variable, by name.
    """

    def __init__(self, model: Any) -> None:
        self.inputs = {rv.name: pt.tensor(dtype="float64", shape=rv.type.shape) for rv in model.free_RVs}
        self._unknowns = {symbol: frozenset([name]) for name, symbol in self.inputs.items()}
        self._frozen = {rv: _like(rv, self.inputs[rv.name]) for rv in model.free_RVs}
        for rv in model.observed_RVs:
            self._frozen[rv] = self._freeze(model.rvs_to_values[rv], rv.name)

    def expression(self, variable: Any) -> Any:
        """Return a variable of the model as a plain tensor that depends on `inputs` alone."""
        frozen = self._freeze(variable, variable.name)
        return _plain(frozen.transpose(*variable.dims) if _has_dims(variable) else frozen)

    def parameters(self, rv: Any) -> list[Any]:
        """Return the parameters of a random variable, as `expression` would."""
        given = rv.owner.inputs
        inputs = [x if _is_generator(x) else self._freeze(x, rv.name) for x in given]
        node = _plain(rv.owner.clone_with_new_inputs(inputs, strict=False).outputs[rv.index]).owner
        if not hasattr(node.op, "dist_params"):
            raise UnsupportedError(
                f"The dims of {rv.name!r} are out of order. Give them as its mean has them."
            )
        return list(node.op.dist_params(node))

    def unknowns(self, expression: Any) -> frozenset[str]:
        """Return the free variables whose values, not merely their shapes, an expression depends on."""
        for node in _nodes([expression], self._unknowns):
            read = {"Shape": [], "Shape_i": [], "Second": node.inputs[1:]}.get(_operation(node), node.inputs)
            names = frozenset().union(*(self._unknowns.get(x, ()) for x in read))
            self._unknowns |= dict.fromkeys(node.outputs, names)
        return self._unknowns.get(expression, frozenset())

    def linear_part(self, expression: Any) -> Any:
        """Return a linear expression less its constant term, which is left out rather than subtracted."""
        parts = {symbol: symbol for symbol in self.inputs.values()}
        for node in self._varying_nodes(expression):
            varying = [slot for slot, x in enumerate(node.inputs) if x in parts]
            slots, is_product = self._linear_slots(node)
            if is_product and len(varying) > 1:
                factors = " by ".join(listing(sorted(self.unknowns(node.inputs[slot]))) for slot in varying)
                raise NoSuchForm(f"it multiplies {factors}")
            inputs = list(node.inputs)
            for slot in varying if is_product else slots:
                inputs[slot] = parts[inputs[slot]] if slot in varying else _zeros(inputs[slot])
            parts |= zip(node.outputs, node.op.make_node(*inputs).outputs, strict=True)
        return parts.get(expression, _zeros(expression))

    def power(self, expression: Any, point: Mapping[str, Array], of_exponential: bool) -> float:
        """Return k, where the expression is a constant times ``v**k``, or ``exp(v)**k``, of its one unknown.

        Without `of_exponential`, v must be positive. `point` gives each free variable a value.
        """
        (name,) = self.unknowns(expression)
        powers = {} if of_exponential else {self.inputs[name]: 1.0}

        def uniform(operand: Any, node: Any) -> float:
            values = np.unique(self.function([operand])({**point, name: np.ones_like(point[name])})[0])
            if len(values) != 1:
                raise self._passes_through(node)
            return float(values[0])

        for node in self._varying_nodes(expression):
            operation = _operation(node)
            given = [powers.get(x) if self.unknowns(x) else 0.0 for x in node.inputs]
            known = [power or 0.0 for power in given]
            if None in given and (operation != "Second" or given[1] is None):
                if operation == "Exp":
                    powers[node.outputs[0]] = uniform(self.linear_part(node.inputs[0]), node)
                continue
            if operation in _POWERS:
                power = _POWERS[operation] * known[0]
            elif operation == "Pow" and not self.unknowns(node.inputs[1]):
                power = uniform(node.inputs[1], node) * known[0]
            elif operation == "TrueDiv":
                power = known[0] - known[1]
            else:
                slots, is_product = self._linear_slots(node)
                if not is_product and len({known[slot] for slot in slots}) > 1:
                    raise NoSuchForm(f"it joins {name!r} to a term of another kind")
                power = sum(known) if is_product else known[slots[0]]
            powers |= dict.fromkeys(node.outputs, power)
        if not powers.get(expression):
            raise NoSuchForm(
                f"{name!r} can be negative, unlike a HalfNormal, and the sd is no power of exp({name})"
                if of_exponential
                else f"it is no power of {name!r}"
            )
        return powers[expression]

    def function(self, expressions: Sequence[Any]) -> Callable[[Mapping[str, Array]], list[Array]]:
        """Return a function from the free variables' values to the expressions'. It needs no compiler."""
        flags = functools.partial(pytensor.config.change_flags, mode="FAST_COMPILE", cxx="")
        mode = pytensor.compile.Mode(linker="py", optimizer="None")
        with flags():
            compiled = pytensor.function(
                list(self.inputs.values()),
                list(expressions),
                mode,
                on_unused_input="ignore",
                accept_inplace=True,
            )

        def evaluate(point: Mapping[str, Array]) -> list[Array]:
            with flags(), np.errstate(all="ignore"):
                return [np.array(value) for value in compiled(*(point[name] for name in self.inputs))]

        return evaluate

    def __getstate__(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "_unknowns": self._unknowns}

    def _freeze(self, variable: Any, owner: str) -> Any:
        """Copy an expression, with symbols for free variables and constants for data."""
        frozen = self._frozen

        def leaf(x: Any) -> Any:
            if x not in frozen and hasattr(x, "get_value"):
                frozen[x] = x.type.make_constant(x.get_value())
            return frozen.get(x, x)

        for node in _nodes([variable], frozen):
            if any(map(_is_generator, node.inputs)):
                raise UnsupportedError(
                    f"{owner!r} depends on random numbers that are no variable of the model, such as a "
                    "Minibatch or a `.dist()`. Only pm.sample can fit this model."
                )
            copies = list(map(leaf, node.inputs))
            if _operation(node) != "ViewOp":  # A view only lends a Deterministic its name.
                copies = node.clone_with_new_inputs(copies, strict=False).outputs
            frozen |= zip(node.outputs, copies, strict=True)
        return leaf(variable)

    def _varying_nodes(self, expression: Any) -> list[Any]:
        """Return, in order, the nodes through which the value of an unknown reaches an expression."""
        self.unknowns(expression)
        constants = {x for x, names in self._unknowns.items() if not names}
        shapes = {
            node: node.inputs[1:] for node in _nodes([expression], constants) if _operation(node) == "Second"
        }
        needed, nodes = {expression}, []
        for node in reversed(_nodes([expression], constants)):
            if needed.intersection(node.outputs):
                needed.update(shapes.get(node, node.inputs))
                nodes.append(node)
        return nodes[::-1]

    def _linear_slots(self, node: Any) -> tuple[list[int], bool]:
        """Return the inputs that a node is linear in, once sure that no unknown enters by another."""
        operation = _operation(node)
        rule = _RULES.get(operation, _Rule(slice(0)))
        slots = list(range(len(node.inputs)))[rule.slots]
        if operation == "Join":  # PyTensor 2 passes the axis as an input.
            slots = [slot for slot in slots if node.inputs[slot].ndim]
        others = [x for slot, x in enumerate(node.inputs) if slot not in slots and operation != "Second"]
        rounds = not node.outputs[0].dtype.startswith("float") if slots else False
        if rounds or getattr(node.op, "mode", None) == "mul" or any(map(self.unknowns, others)):
            raise self._passes_through(node)
        return slots, rule.is_product

    def _passes_through(self, node: Any) -> NoSuchForm:
        names = listing(sorted(self.unknowns(node.outputs[0])))
        return NoSuchForm(f"it passes {names} through {_operation(node) or node.op}")


def _operation(node: Any) -> str:
    """Return the name of one of PyTensor's own operations, or "" for a user's."""
    op = node.op
    op = op.scalar_op if type(op) is pt.elemwise.Elemwise else getattr(op, "core_op", op)
    return type(op).__name__ if type(op).__module__.startswith("pytensor.") else ""


def _nodes(outputs: Iterable[Any], known: Any) -> list[Any]:
    return list(pytensor.graph.traversal.toposort(outputs, blockers=known))


def _zeros(like: Any) -> Any:
    return like * np.zeros((), like.dtype)


def _is_generator(variable: Any) -> bool:
    return "Random" in type(variable.type).__name__


def _has_dims(variable: Any) -> bool:
    """Return whether a variable comes from ``pymc.dims``, whose axes have names."""
    return hasattr(variable.type, "dims")


def _like(rv: Any, symbol: Any) -> Any:
    if not _has_dims(rv):
        return symbol
    from pytensor.xtensor import as_xtensor

    return as_xtensor(symbol, dims=rv.dims)


def _plain(variable: Any) -> Any:
    if not any(map(_has_dims, pytensor.graph.traversal.ancestors([variable]))):
        return variable
    values = variable.values if _has_dims(variable) else variable
    copy = pytensor.graph.clone_replace(
        values
    )  # Rewriting works in place, and other expressions share the nodes.
    return pytensor.graph.rewrite_graph(copy, include=("lower_xtensor",), clone=False)
