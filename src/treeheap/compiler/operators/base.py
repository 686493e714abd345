"""The registry of operators, and the checks of their inputs."""

from collections.abc import Callable

import numpy as np

from treeheap.compiler.builder import ProgramBuilder
from treeheap.compiler.values import Stored, UnsupportedGraphError, Value, transform_view

type Operator = Callable[..., Value | list[Value]]

OPERATORS: dict[str, Operator] = {}

FLOAT, INT, BOOL = map(np.dtype, (np.float32, np.int64, bool))


def require(condition: object, description: str) -> None:
    """Raise an `UnsupportedGraphError` with `description`, unless `condition` holds."""
    if not condition:
        raise UnsupportedGraphError(description)


def register_operator(name: str) -> Callable[[Operator], Operator]:
    """Return a decorator that makes a function the implementation of the operator `name`."""

    def add_function(function: Operator) -> Operator:
        OPERATORS[name] = function
        return function

    return add_function


def are_constant(*values: Value) -> bool:
    """Return whether none of `values` depends on the data."""
    return all(isinstance(value, np.ndarray) for value in values)


def get_constant(value: Value) -> np.ndarray:
    """Return `value`, or raise an `UnsupportedGraphError` if it depends on the data."""
    if not isinstance(value, np.ndarray):
        raise UnsupportedGraphError("an input that must be constant depends on the data")
    return value


def list_constant(value: Value) -> list[int]:
    """Return the elements of `get_constant(value)`."""
    return get_constant(value).reshape(-1).tolist()


def select_view(
    builder: ProgramBuilder, value: Value, transform: Callable[[np.ndarray], np.ndarray]
) -> Stored:
    """Return `transform_view` of `value`, which is evaluated first."""
    return transform_view(builder.evaluate(value), transform)
