"""MKL's sparse product, called as its experts call it: int32, row-major, hinted and optimised."""

from __future__ import annotations

import ctypes as c
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from library import Array

NON_TRANSPOSE, GENERAL, ROW_MAJOR = 10, 20, 101


class Description(c.Structure):
    _fields_ = (("type", c.c_int), ("mode", c.c_int), ("diag", c.c_int))


def load() -> c.CDLL:
    os.environ["MKL_THREADING_LAYER"] = "GNU"  # one pool of threads for both sides
    c.CDLL("libgomp.so.1", c.RTLD_GLOBAL)
    return c.CDLL(str(max(Path(sys.prefix, "lib").glob("libmkl_rt.so.*"))))


mkl = load()


def kernels_in_use() -> str:
    """The kernel library that MKL chose, once it has run something."""
    mapped = Path("/proc/self/maps").read_text()
    return next(
        isa for isa in ("avx10", "avx512", "avx2", "mc3", "def") if f"libmkl_{isa}" in mapped
    )


def check(status: int) -> None:
    if status:
        raise RuntimeError(f"MKL status {status}")


def pointer(array: Array, skip: int = 0) -> c.c_void_p:
    """It keeps the array alive."""
    return array[skip:].ctypes.data_as(c.c_void_p)


class Matrix:
    """A handle over the arrays of a float32 SciPy CSR matrix."""

    def __init__(self, a: Any) -> None:
        self.a, self.handle = a, c.c_void_p()
        arrays = pointer(a.indptr), pointer(a.indptr, 1), pointer(a.indices), pointer(a.data)
        check(mkl.mkl_sparse_s_create_csr(c.byref(self.handle), 0, *a.shape, *arrays))

    def __del__(self) -> None:
        mkl.mkl_sparse_destroy(self.handle)


def product(a: Any, x: Array, out: Array, hinted: bool) -> Callable[[], Array]:
    """Returns a call that sets `out` to a @ x."""
    assert a.indices.dtype == a.indptr.dtype == np.int32
    matrix, general, width = Matrix(a), Description(GENERAL), x.shape[1]
    if hinted:
        mkl.mkl_sparse_set_mm_hint(matrix.handle, NON_TRANSPOSE, general, ROW_MAJOR, width, 10000)
        check(mkl.mkl_sparse_optimize(matrix.handle))
    before = NON_TRANSPOSE, c.c_float(1)
    after = general, ROW_MAJOR, pointer(x), width, width, c.c_float(0), pointer(out), width

    def run() -> Array:
        check(mkl.mkl_sparse_s_mm(*before, matrix.handle, *after))
        return out

    return run
