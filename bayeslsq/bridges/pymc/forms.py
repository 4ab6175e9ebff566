"""Prove that an expression is linear in the unknowns, or a power of one.

Each operation that an unknown passes through must be one that is known to keep the form in question.
No value is tried, so an expression that bends only far from the data is still refused.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslsq.bridges.pymc.graph import Graph, core_op, is_real, operation
from bayeslsq.errors import listing
from bayeslsq.kernels import Array

#: The inputs that each operation is linear in: all together, or for `_PRODUCTS` any one at a time.
_SLOTS = {
    name: slots
    for names, slots in {
        "Add Sub Neg Identity MakeVector Join Mul Dot BatchedDot Einsum": slice(None),
        "Cast DimShuffle Reshape SpecifyShape DeepCopyOp Assert Alloc Repeat Split TrueDiv": slice(1),
        "Subtensor AdvancedSubtensor AdvancedSubtensor1 Sum CumOp ExtractDiag AllocDiag": slice(1),
        "IncSubtensor AdvancedIncSubtensor AdvancedIncSubtensor1": slice(2),
        "Switch Second": slice(1, None),
        "Solve SolveTriangular": slice(1, 2),
    }.items()
    for name in names.split()
}
_PRODUCTS = {"Mul", "Dot", "BatchedDot", "Einsum", "TrueDiv", "Solve", "SolveTriangular"}
#: The power that each operation raises a positive factor of its input to.
_POWERS = {"Sqrt": 0.5, "Sqr": 2.0, "Reciprocal": -1.0, "Abs": 1.0, "Sign": 0.0}


class NoSuchForm(Exception):
    """An expression is not of the form asked for. The text says why, and names the variables."""


def linear_part(graph: Graph, expression: Any) -> Any:
    """Return a linear expression less its constant term, which is left out rather than subtracted."""
    parts = {symbol: symbol for symbol in graph.inputs.values()}
    for node in graph.varying_nodes(expression):
        varying, (slots, is_product) = graph.varying_inputs(node), _linear_slots(graph, node)
        if is_product and len(varying) > 1:
            factors = (listing(sorted(graph.unknowns(factor))) for factor in varying.values())
            raise NoSuchForm(f"it multiplies {' by '.join(factors)}")
        inputs = list(node.inputs)
        for slot in varying if is_product else slots:
            inputs[slot] = parts[inputs[slot]] if slot in varying else _zeros(inputs[slot])
        parts |= zip(node.outputs, node.op.make_node(*inputs).outputs, strict=True)
    return parts.get(expression, _zeros(expression))


def power_of(graph: Graph, expression: Any, point: Mapping[str, Array], of_exponential: bool) -> float:
    """Return k, where the expression is a constant times ``v**k``, or ``exp(v)**k``, of its one unknown.

    Without `of_exponential`, v must be positive. `point` gives each free variable a value.
    """
    (name,) = graph.unknowns(expression)
    point = {**point, name: np.ones_like(point[name])}
    powers = {} if of_exponential else {graph.inputs[name]: 1.0}
    for node in graph.varying_nodes(expression):
        if all(x in powers for x in graph.varying_inputs(node).values()):
            power = _power_after(graph, node, [powers.get(x, 0.0) for x in node.inputs], point)
            powers |= dict.fromkeys(node.outputs, power)
        elif operation(node) == "Exp":
            powers[node.outputs[0]] = _one_value(graph, node, linear_part(graph, node.inputs[0]), point)
    if not powers.get(expression):
        raise NoSuchForm(
            f"{name!r} can be negative, unlike a HalfNormal, and the sd is no power of exp({name})"
            if of_exponential
            else f"it is no power of {name!r}"
        )
    return powers[expression]


def _power_after(graph: Graph, node: Any, powers: list[float], point: Mapping[str, Array]) -> float:
    """Return the power in a node's result, given that in each of its inputs."""
    name = operation(node)
    if name in _POWERS:
        return _POWERS[name] * powers[0]
    if name == "Pow" and not graph.unknowns(node.inputs[1]):
        return _one_value(graph, node, node.inputs[1], point) * powers[0]
    if name == "TrueDiv":
        return powers[0] - powers[1]
    slots, is_product = _linear_slots(graph, node)
    if is_product:
        return sum(powers)
    if len({powers[slot] for slot in slots}) > 1:
        raise NoSuchForm(f"it joins {listing(graph.unknowns(*node.outputs))} to a term of another kind")
    return powers[slots[0]]


def _one_value(graph: Graph, node: Any, exponent: Any, point: Mapping[str, Array]) -> float:
    """Return an exponent of `node`, which must be the same in every row."""
    values = np.unique(graph.function([exponent])(point)[0])
    if len(values) != 1:
        raise _passes_through(graph, node)
    return float(values[0])


def _linear_slots(graph: Graph, node: Any) -> tuple[range, bool]:
    """Return the inputs that a node is linear in and whether it is a product, if no other input varies."""
    name, op = operation(node), core_op(node)
    is_cumulative_product = name == "CumOp" and op.mode != "add"
    if name not in _SLOTS or is_cumulative_product or not is_real(node.outputs[0]):
        raise _passes_through(graph, node)
    slots = range(len(node.inputs))[_SLOTS[name]]
    if name == "Join" and not hasattr(op, "axis"):  # PyTensor 2 passes the axis as the first input.
        slots = slots[1:]
    if graph.varying_inputs(node).keys() - slots:
        raise _passes_through(graph, node)
    return slots, name in _PRODUCTS


def _passes_through(graph: Graph, node: Any) -> NoSuchForm:
    names = listing(sorted(graph.unknowns(*node.outputs)))
    return NoSuchForm(f"it passes {names} through {operation(node) or node.op}")


def _zeros(like: Any) -> Any:
    return like * np.zeros((), like.dtype)
