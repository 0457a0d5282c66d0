"""Tensors in a form that belongs to no library, and how two of them are compared."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

HALVES = ("float16", "bfloat16")
SINGLE_DOUBLE = ("float32", "float64")
FLOATS = SINGLE_DOUBLE + HALVES
INTS = ("int32", "int64", "int8", "int16", "uint8", "uint16", "uint32", "uint64")
COMPLEX = ("complex64", "complex128")
BOOL = ("bool",)
REALS = FLOATS + INTS
NUMBERS = REALS + COMPLEX
ALL = NUMBERS + BOOL


@dataclass(frozen=True)
class Sparse:
    """Both layouts are held as coordinates [sparse axes, nnz] and values [nnz, dense axes...]."""

    layout: str
    shape: tuple[int, ...]
    coords: Array
    values: Array

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def nnz(self) -> int:
        return len(self.values)

    def holding(self, values: Array) -> Sparse:
        """The same entries with other values."""
        layout = self.layout if values.ndim == 1 else "coo"
        return Sparse(
            layout, self.shape[: len(self.coords)] + values.shape[1:], self.coords, values
        )

    def entries(self, chosen: Array) -> Sparse:
        coords = np.ascontiguousarray(self.coords[:, chosen])
        return replace(self, coords=coords, values=self.values[chosen])

    def astype(self, dtype: Any) -> Sparse:
        return self.holding(self.values.astype(dtype))

    def sorted(self) -> Sparse:
        return self.entries(np.lexsort(self.coords[::-1]))

    def offsets(self) -> Array:
        """CSR row offsets, which restart at 0 in each batch: [batches..., rows + 1]."""
        rows = self.shape[: len(self.coords) - 1]
        counts = np.bincount(
            np.ravel_multi_index(tuple(self.coords[:-1]), rows), None, math.prod(rows)
        )
        offsets = np.zeros((*rows[:-1], rows[-1] + 1), self.coords.dtype)
        offsets[..., 1:] = counts.reshape(rows).cumsum(-1)
        return offsets


Value = Array | Sparse


def from_csr(shape: tuple[int, ...], lengths: Array, columns: Array, values: Array) -> Sparse:
    """`lengths` has the number of entries in each row of each batch."""
    rows = np.repeat(np.arange(lengths.size), lengths.ravel())
    coords = np.stack([*np.unravel_index(rows, shape[:-1]), columns]).astype(columns.dtype)
    return Sparse("csr", shape, coords, values)


def is_matrix(x: Value) -> bool:
    return isinstance(x, Sparse) and len(x.shape) == 2


def dense(x: Value, absent: float = 0) -> Array:
    if not isinstance(x, Sparse):
        return x
    out = np.full(x.shape, absent, x.dtype)
    out[tuple(x.coords)] = x.values
    return out


def stored(x: Value) -> Array:
    """Where a tensor has entries, over its sparse axes."""
    return (
        dense(x.holding(np.ones(x.nnz, bool))) if isinstance(x, Sparse) else np.ones(x.shape, bool)
    )


def sample(x: Array, where: Array) -> Sparse:
    """Entries at the places that are true in `where`, which covers the leading axes of x."""
    return Sparse("coo", x.shape, np.stack(np.nonzero(where)), x[where])


def without_zeros(x: Value) -> Sparse:
    if not isinstance(x, Sparse):
        return sample(x, x != 0)
    return x.entries((x.values != 0).any(tuple(range(1, x.values.ndim))))


def aligned(x: Array) -> Array:
    """A copy that starts on a cache line, as the arrays of most tensor libraries do."""
    memory = np.empty(x.nbytes + 64, np.uint8)
    out = memory[-memory.ctypes.data % 64 :][: x.nbytes].view(x.dtype).reshape(x.shape)
    out[...] = x
    return out


def describe(x: Value | None) -> str:
    if x is None:
        return "-"
    shape = "x".join(map(str, x.shape)) or "scalar"
    return f"{shape}:{x.nnz}" if isinstance(x, Sparse) else shape


def values_differ(got: Array, wanted: Array, roundings: float) -> str:
    """Reals may differ by that many epsilons of their own size plus the mean size."""
    if got.dtype.name in INTS + BOOL:
        wrong = got != wanted
    else:
        # Halves are computed in float32, so their only rounding that shows is the last.
        half = got.dtype.name in HALVES
        tolerance = float(ml_dtypes.finfo(got.dtype).eps) * (2 if half else roundings)
        if half:
            got, wanted = got.astype(np.float32), wanted.astype(np.float32)
        size = np.abs(wanted)
        size[~np.isfinite(size)] = 0
        wrong = ~(np.abs(got - wanted) <= tolerance * (size + size.sum() / max(size.size, 1)))
        if wrong.any():
            wrong &= (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    if not wrong.any():
        return ""
    at = int(wrong.argmax())
    return f"{wrong.sum()} of {wrong.size} values, first {got[at]} against {wanted[at]} at {at}"


def difference(got: Value, wanted: Value, roundings: float) -> str:
    """How they differ in shape, dtype, entries, their order or values; empty if they agree."""
    if isinstance(got, Sparse) != isinstance(wanted, Sparse):
        return "only one is sparse"
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return f"{got.dtype} {got.shape} against {wanted.dtype} {wanted.shape}"
    if isinstance(got, Sparse) and isinstance(wanted, Sparse):
        if not np.array_equal(got.coords, wanted.coords):
            return f"the coordinates, {got.coords.shape} against {wanted.coords.shape}"
        return difference(got.values, wanted.values, roundings)
    with np.errstate(all="ignore"):
        return values_differ(np.asarray(got).ravel(), np.asarray(wanted).ravel(), roundings)
