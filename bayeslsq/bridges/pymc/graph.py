"""A copy of a PyMC model's graph, which can be evaluated and asked what depends on what."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslsq.bridges.pymc.families import family, untransposed
from bayeslsq.bridges.pymc.runtime import pt, pytensor, without_compiler
from bayeslsq.errors import UnsupportedError
from bayeslsq.kernels import Array

#: Operations that read their first input for its shape alone.
_SHAPE_READERS = ("Shape", "Shape_i", "Second")
#: Operations whose result may have a length that real values decide. The empty name is a user's operation.
_RESIZERS = ("ARange", "Unique", "")


class Distribution(NamedTuple):
    """A random variable, with expressions for its parameters and for its `size` if it states one."""

    name: str
    family: str
    parameters: list[Any]
    size: Any


class Graph:
    """A model's expressions as functions of its free variables, with its data as they now stand."""

    def __init__(self, model: Any) -> None:
        #: A symbol for each free variable, by name.
        self.inputs = {rv.name: pt.tensor(dtype="float64", shape=rv.type.shape) for rv in model.free_RVs}
        self._unknowns: dict[Any, frozenset[str]] = {x: frozenset([name]) for name, x in self.inputs.items()}
        self._resized: set[Any] = set()  # Expressions whose shape may change with an unknown's value.
        self._copies = {rv: _with_dims_of(rv, self.inputs[rv.name]) for rv in model.free_RVs}
        for rv in model.observed_RVs:
            self._copies[rv] = self._copy(model.rvs_to_values[rv], rv.name)

    def expression(self, variable: Any) -> Any:
        """Return a variable of the model as a plain tensor that depends on `inputs` alone."""
        copy = self._copy(variable, variable.name)
        return _plain(copy.transpose(*variable.dims) if _has_dims(variable) else copy)

    def distribution(self, rv: Any) -> Distribution:
        """Return what a random variable is drawn from, in the terms of `expression`."""
        drawn = untransposed(rv)
        inputs = [x if _is_generator(x) else self._copy(x, rv.name) for x in drawn.owner.inputs]
        node = _plain(drawn.owner.clone_with_new_inputs(inputs, strict=False).outputs[drawn.index]).owner
        parameters, size = list(node.op.dist_params(node)), node.op.size_param(node)
        size = size if isinstance(size, pt.TensorVariable) else None
        if drawn is not rv:
            if node.op.ndim_supp:
                raise UnsupportedError(
                    f"The dims of {rv.name!r} are out of order. Give them as its mean has them."
                )
            order = [drawn.dims.index(dim) for dim in rv.dims]
            parameters = [pt.atleast_Nd(x, n=len(order)).transpose(order) for x in parameters]
            size = None if size is None else size[order]
        return Distribution(rv.name, family(rv), parameters, size)

    def unknowns(self, *expressions: Any) -> frozenset[str]:
        """Return the free variables whose values, not merely their shapes, some expressions depend on."""
        for node in list(pytensor.graph.traversal.toposort(expressions, blockers=self._unknowns)):
            names = frozenset().union(*(self._unknowns[x] for x in self.varying_inputs(node).values()))
            self._unknowns |= dict.fromkeys(node.outputs, names)
            # A mask, an index or a count is a whole number. One that varies may size whatever follows.
            may_resize = operation(node) in _RESIZERS or not all(map(is_real, node.outputs))
            if (names and may_resize) or self._resized.intersection(node.inputs):
                self._resized.update(node.outputs)
        return frozenset().union(*(self._unknowns.get(x, ()) for x in expressions))

    def varying_inputs(self, node: Any) -> dict[int, Any]:
        """Return by position the inputs that bring an unknown's value to a node that `unknowns` has met."""
        first = int(operation(node) in _SHAPE_READERS and node.inputs[0] not in self._resized)
        return {slot: x for slot, x in enumerate(node.inputs) if slot >= first and self._unknowns.get(x)}

    def varying_nodes(self, expression: Any) -> list[Any]:
        """Return, in order, the nodes through which the value of an unknown reaches an expression."""
        needed, nodes = {expression} if self.unknowns(expression) else set(), []
        for node in reversed(list(pytensor.graph.traversal.toposort([expression]))):
            if needed.intersection(node.outputs):
                needed.update(self.varying_inputs(node).values())
                nodes.append(node)
        return nodes[::-1]

    def function(self, expressions: Sequence[Any]) -> Callable[[Mapping[str, Array]], list[Array]]:
        """Return a function from the free variables' values to the expressions'. It needs no compiler."""
        mode = pytensor.compile.Mode(linker="py", optimizer="None")
        with without_compiler():
            compiled = pytensor.function(
                list(self.inputs.values()),
                list(expressions),
                mode=mode,
                on_unused_input="ignore",
                accept_inplace=True,
            )

        def evaluate(point: Mapping[str, Array]) -> list[Array]:
            with without_compiler(), np.errstate(all="ignore"):
                return [np.array(value) for value in compiled(*(point[name] for name in self.inputs))]

        return evaluate

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_copies"}  # It holds the model.

    def _copy(self, variable: Any, owner: str) -> Any:
        """Copy an expression, with symbols for free variables and constants for data."""
        copies = self._copies

        def copy_of(x: Any) -> Any:
            if x not in copies and isinstance(x, pytensor.compile.SharedVariable):
                copies[x] = x.type.make_constant(x.get_value())
            return copies.get(x, x)

        for node in list(pytensor.graph.traversal.toposort([variable], blockers=copies)):
            if any(map(_is_generator, node.inputs)):
                raise UnsupportedError(
                    f"{owner!r} depends on random numbers that are no variable of the model, such as a "
                    "Minibatch or a `.dist()`. Only pm.sample can fit this model."
                )
            results = list(map(copy_of, node.inputs))
            if operation(node) != "ViewOp":  # A view only lends a Deterministic its name.
                results = node.clone_with_new_inputs(results, strict=False).outputs
            copies |= zip(node.outputs, results, strict=True)
        return copy_of(variable)


def core_op(node: Any) -> Any:
    """Return what a node does to each element or block of its inputs."""
    op = node.op
    return op.scalar_op if type(op) is pt.elemwise.Elemwise else getattr(op, "core_op", op)


def operation(node: Any) -> str:
    """Return the name of one of PyTensor's own operations, or "" for a user's."""
    kind = type(core_op(node))
    return kind.__name__ if kind.__module__.startswith("pytensor.") else ""


def is_real(variable: Any) -> bool:
    """Return whether a variable holds floating-point numbers."""
    return str(getattr(variable, "dtype", "")).startswith("float")


def _is_generator(variable: Any) -> bool:
    return isinstance(variable.type, pt.random.type.RandomType)


def _has_dims(variable: Any) -> bool:
    """Return whether a variable comes from ``pymc.dims``, whose axes have names."""
    return hasattr(variable.type, "dims")


def _with_dims_of(rv: Any, symbol: Any) -> Any:
    if not _has_dims(rv):
        return symbol
    from pytensor.xtensor import as_xtensor

    return as_xtensor(symbol, dims=rv.dims)


def _plain(variable: Any) -> Any:
    """Return an expression in operations on axes by position, not by name."""
    if not any(map(_has_dims, pytensor.graph.ancestors([variable]))):
        return variable
    # Rewriting works in place, and other expressions share the nodes.
    copy = pytensor.graph.clone_replace(variable.values if _has_dims(variable) else variable)
    return pytensor.graph.rewrite_graph(copy, include=("lower_xtensor",), clone=False)
