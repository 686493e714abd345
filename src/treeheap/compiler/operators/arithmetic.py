"""The operators that compute: elementwise ones, normalizations, reductions and float products."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from treeheap.compiler.builder import ProgramBuilder
from treeheap.compiler.operators.base import (
    BOOL,
    FLOAT,
    INT,
    OPERATORS,
    are_constant,
    get_constant,
    list_constant,
    register_operator,
    require,
    select_view,
)
from treeheap.compiler.values import Value, transform_view


def _divide(dividend: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    return (
        dividend / divisor
        if dividend.dtype.kind == "f"
        else (dividend - np.fmod(dividend, divisor)) // divisor
    )


# The NumPy function, the argument types that have a kernel, and the result type if it is not the arguments'.
_ELEMENTWISE: dict[str, tuple[Callable[..., Any], tuple[np.dtype, ...], np.dtype | None]] = {
    "Add": (np.add, (FLOAT, INT), None),
    "Sub": (np.subtract, (FLOAT, INT), None),
    "Mul": (np.multiply, (FLOAT, INT), None),
    "Div": (_divide, (FLOAT,), None),
    "Max": (np.maximum, (FLOAT, INT), None),
    "Min": (np.minimum, (FLOAT, INT), None),
    "Exp": (np.exp, (FLOAT,), None),
    "Equal": (np.equal, (FLOAT, INT), BOOL),
    "Less": (np.less, (FLOAT, INT), BOOL),
    "Greater": (np.greater, (FLOAT, INT), BOOL),
    "Not": (np.logical_not, (BOOL,), None),
    "And": (np.logical_and, (BOOL,), None),
    "BitwiseAnd": (np.bitwise_and, (INT,), None),
}


def _apply_elementwise(name: str, builder: ProgramBuilder, *arguments: Value) -> Value:
    function, kernel_types, result_type = _ELEMENTWISE[name]
    if name in ("Max", "Min") and len(arguments) == 1:
        return arguments[0]
    require(len(arguments) == getattr(function, "nin", 2), f"{name} of {len(arguments)} inputs")
    if are_constant(*arguments):
        return np.asarray(function(*arguments))
    dtype, *others = {argument.dtype for argument in arguments}
    require(dtype in kernel_types and not others, f"{name} of a type that has no kernel")
    return builder.apply(name, *arguments, dtype=result_type)


OPERATORS.update({name: functools.partial(_apply_elementwise, name) for name in _ELEMENTWISE})


@register_operator("Mod")
def _compute_remainder(builder: ProgramBuilder, x: Value, divisor: Value, *, fmod: int = 0) -> Value:
    is_positive = (get_constant(divisor) > 0).all()
    require(
        not fmod and x.dtype == divisor.dtype == INT and is_positive, "Mod of other than a positive integer"
    )
    return (
        np.asarray(x % get_constant(divisor))
        if isinstance(x, np.ndarray)
        else builder.apply("Mod", x, divisor)
    )


@register_operator("Where")
def _select(builder: ProgramBuilder, condition: Value, x: Value, y: Value) -> Value:
    if are_constant(condition, x, y):
        return np.where(*map(get_constant, (condition, x, y)))
    require(condition.dtype == BOOL and x.dtype == y.dtype, "Where of mixed types")
    return builder.apply("Where", condition, x, y)


@register_operator("Cast")
def _cast(builder: ProgramBuilder, x: Value, *, to: int) -> Value:
    dtype = helper.tensor_dtype_to_np_dtype(to)
    if isinstance(x, np.ndarray):
        return x.astype(dtype)
    if dtype == x.dtype:
        return x
    require(dtype in (FLOAT, INT), f"Cast from {x.dtype} to {dtype}")
    return builder.apply("ToFloat" if dtype == FLOAT else "ToInteger", x, dtype=dtype)


@register_operator("Clip")
def _clip(
    builder: ProgramBuilder, x: Value, minimum: Value | None = None, maximum: Value | None = None
) -> Value:
    for name, bound in (("Max", minimum), ("Min", maximum)):
        if bound is not None:
            x = _apply_elementwise(name, builder, x, bound)
    return x


def _check_floats(*values: Value) -> None:
    require(all(value.dtype == FLOAT for value in values), "an input that must be float32 is not")


@register_operator("Relu")
def _compute_relu(builder: ProgramBuilder, x: Value) -> Value:
    _check_floats(x)
    return builder.apply("Max", 0, x)


@register_operator("Abs")
def _compute_absolute(builder: ProgramBuilder, x: Value) -> Value:
    _check_floats(x)
    return builder.apply("Max", x, builder.apply("Sub", 0, x))


@register_operator("Sigmoid")
def _compute_sigmoid(builder: ProgramBuilder, x: Value) -> Value:
    _check_floats(x)
    return builder.apply("Div", 1, builder.apply("Add", builder.apply("Exp", builder.apply("Sub", 0, x)), 1))


@register_operator("Tanh")
def _compute_tanh(builder: ProgramBuilder, x: Value) -> Value:
    _check_floats(x)
    denominator = builder.apply("Add", builder.apply("Exp", builder.apply("Mul", x, 2)), 1)
    return builder.apply("Sub", 1, builder.apply("Div", 2, denominator))


@register_operator("QuantizeLinear")
def _quantize(builder: ProgramBuilder, x: Value, scale: Value, zero_point: Value) -> Value:
    _check_floats(x, scale)
    require(zero_point.dtype == np.uint8, "QuantizeLinear to other than uint8")
    steps = builder.apply("Round", builder.apply("Mul", x, 1 / get_constant(scale).item()))
    return builder.apply(
        "ToByte", builder.apply("Add", steps, get_constant(zero_point).item()), dtype=np.uint8
    )


@register_operator("LayerNormalization")
def _normalize(
    builder: ProgramBuilder,
    x: Value,
    gain: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    _check_floats(x, gain)
    require(axis == -1 and stash_type == 1, f"LayerNormalization from axis {axis}")
    x = builder.evaluate(x)
    centered = builder.apply("Sub", x, builder.reduce("Add", builder.apply("Mul", x, 1 / x.shape[-1]), -1))
    variance = builder.apply(
        "Mul", builder.reduce("Add", builder.apply("Square", centered), -1), 1 / x.shape[-1]
    )
    deviation = builder.apply("Sqrt", builder.apply("Add", variance, epsilon))
    normalized = builder.apply("Mul", centered, builder.apply("Div", 1, deviation))
    return normalized if (get_constant(gain) == 1).all() else builder.apply("Mul", normalized, gain)


def _subtract_maximum(builder: ProgramBuilder, x: Value, axis: int) -> Value:
    x = builder.evaluate(x)
    return builder.apply("Sub", x, builder.reduce("Max", x, axis))


@register_operator("Softmax")
def _compute_softmax(builder: ProgramBuilder, x: Value, *, axis: int = -1) -> Value:
    weights = builder.copy(builder.apply("Exp", _subtract_maximum(builder, x, axis)))
    return builder.apply("Div", weights, builder.reduce("Add", weights, axis))


@register_operator("LogSoftmax")
def _compute_log_softmax(builder: ProgramBuilder, x: Value, *, axis: int = -1) -> Value:
    shifted = _subtract_maximum(builder, x, axis)
    total = builder.reduce("Add", builder.apply("Exp", shifted), axis)
    return builder.apply("Sub", shifted, builder.apply("Log", total))


def _reduce(
    operator: str,
    builder: ProgramBuilder,
    x: Value,
    axes: Value,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    [axis] = list_constant(axes)
    if isinstance(x, np.ndarray):
        return np.asarray(_ELEMENTWISE[operator][0].reduce(x, axis, x.dtype, keepdims=bool(keepdims)))  # type: ignore[attr-defined]
    result = builder.reduce(operator, x, axis)
    return result if keepdims else transform_view(result, lambda view: view.squeeze(axis))


OPERATORS.update(ReduceSum=functools.partial(_reduce, "Add"), ReduceProd=functools.partial(_reduce, "Mul"))


@register_operator("MatMul")
def _multiply_matrices(builder: ProgramBuilder, left: Value, right: Value) -> Value:
    _check_floats(left, right)
    require(
        len(left.shape) > 1 and left.shape[-1:] == right.shape[-2:-1],
        f"MatMul of {left.shape}, {right.shape}",
    )
    left = select_view(builder, left, lambda view: view[..., None])
    right = select_view(builder, right, lambda view: view[..., None, :, :])
    return transform_view(
        builder.reduce("Add", builder.apply("Mul", right, left), -2), lambda view: view[..., 0, :]
    )
