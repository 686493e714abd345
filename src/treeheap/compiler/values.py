"""The values of a graph while it is lowered: constants, views of storage, and unevaluated expressions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Shape = tuple[int, ...]

ALIGNMENT = 64  # bytes


class UnsupportedGraphError(Exception):
    """The graph has an operator, an attribute or a type that has no kernel."""


def align_size(byte_count: int) -> int:
    """Round `byte_count` up to a multiple of `ALIGNMENT`."""
    return byte_count + -byte_count % ALIGNMENT


def get_address(array: np.ndarray) -> int:
    """Return the address of the first element of `array`."""
    return array.__array_interface__["data"][0]


def copy_aligned(array: np.ndarray) -> np.ndarray:
    """Return a contiguous copy of `array` that starts at a cache line."""
    buffer = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, buffer, -get_address(buffer) % ALIGNMENT)
    copy[...] = array
    return copy


class Record:
    """The layout of each row of an array that a program reads or writes."""

    def __init__(self) -> None:
        self.size = 0

    def add_field(self, shape: Shape, dtype: np.dtype | type) -> Tensor:
        """Append a contiguous field, and return it."""
        template, offset = np.empty(shape, dtype), align_size(self.size)
        self.size = offset + template.nbytes
        return Tensor(Storage(template, self, offset), template)

    def align(self) -> None:
        """Pad the record, so that it is not empty and its fields are aligned alike in every row."""
        self.size = align_size(self.size or 1)


class Storage:
    """The bytes of one tensor in each row: a field at `offset` in `record`, or without one a temporary.

    Nothing reads `template`. NumPy computes views of it, which give the offsets and strides of operands.
    """

    def __init__(self, template: np.ndarray, record: Record | None = None, offset: int = 0) -> None:
        self.template_address, self.size = get_address(template), template.nbytes
        self.record, self.offset = record, offset


class Tensor(NamedTuple):
    """A strided `view` of the template of `storage`."""

    storage: Storage
    view: np.ndarray

    @property
    def shape(self) -> Shape:
        return self.view.shape

    @property
    def dtype(self) -> np.dtype:
        return self.view.dtype


class Expression(NamedTuple):
    """An elementwise operation, which is fused into the kernel that uses its result."""

    operator: str
    arguments: tuple[Value, ...]
    shape: Shape
    dtype: np.dtype


type Stored = np.ndarray | Tensor  # an array is a constant
type Value = Stored | Expression


def create_temporary(shape: Shape, dtype: np.dtype | type) -> Tensor:
    """Return a contiguous tensor that exists only while a program runs."""
    template = np.empty(shape, dtype)
    return Tensor(Storage(template), template)


def get_view(value: Stored) -> np.ndarray:
    """Return the array that has the shape and strides of `value`."""
    return value if isinstance(value, np.ndarray) else value.view


def transform_view[T: Stored](value: T, transform: Callable[[np.ndarray], np.ndarray]) -> T:
    """Return the view of `value` that `transform` selects. For a tensor, it must not copy."""
    if isinstance(value, Tensor):
        return Tensor(value.storage, transform(value.view))  # type: ignore[return-value]
    return transform(value)  # type: ignore[return-value]
