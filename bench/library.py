"""Just enough of the C API, through ctypes, for the benchmarks and the conformance check."""

from __future__ import annotations

import ctypes as c
import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BUILD = Path(os.environ.get("NZ_BUILD", Path(__file__).parent.parent / "build" / "release"))
lib = c.CDLL(str(BUILD / "lib" / "libnzrt.so"))
lib.nz_last_error.restype = lib.nz_dtype_name.restype = c.c_char_p
lib.nz_tensor_shape.restype = c.POINTER(c.c_int64)
lib.nz_tensor_data.restype = c.c_void_p


def check(status: int) -> None:
    if status:
        raise RuntimeError(lib.nz_last_error().decode())


context = c.c_void_p()
check(lib.nz_context_create(None, c.byref(context)))


class Tensor:
    """Owns a handle, and keeps alive the arrays that it wraps."""

    def __init__(self, handle: c.c_void_p, *borrowed: object) -> None:
        self.handle = handle
        self.borrowed = borrowed

    def __del__(self) -> None:
        lib.nz_tensor_release(self.handle)

    def numpy(self) -> Array:
        """A copy of a dense tensor."""
        shape = lib.nz_tensor_shape(self.handle)[: lib.nz_tensor_rank(self.handle)]
        out = np.empty(shape, lib.nz_dtype_name(lib.nz_tensor_dtype(self.handle)).decode())
        c.memmove(out.ctypes.data, lib.nz_tensor_data(self.handle), out.nbytes)
        return out


def call(function: Any, *arguments: object) -> Tensor:
    """Calls a function that takes the context first and gives one tensor."""
    out = c.c_void_p()
    plain = [item.handle if isinstance(item, Tensor) else item for item in arguments]
    check(function(context, *plain, c.byref(out)))
    return Tensor(out, *arguments)


def sizes(shape: tuple[int, ...]) -> tuple[int, c.Array[c.c_int64]]:
    return len(shape), (c.c_int64 * len(shape))(*shape)


def wrap(array: Array) -> Tensor:
    array = np.ascontiguousarray(array)
    dtype = lib.nz_dtype_from_name(array.dtype.name.encode())
    data = array.ctypes.data_as(c.c_void_p)
    return call(lib.nz_dense_wrap, dtype, *sizes(array.shape), data, None)


def csr(matrix: Any) -> Tensor:
    parts = [wrap(part) for part in (matrix.indptr, matrix.indices, matrix.data)]
    return call(lib.nz_sparse_csr_tensor, *parts, *sizes(matrix.shape))


class Program:
    """A program with one output."""

    def __init__(self, path: Path) -> None:
        self.handle = c.c_void_p()
        check(lib.nz_program_load(context, bytes(path), None, c.byref(self.handle)))

    def __del__(self) -> None:
        lib.nz_program_release(self.handle)

    def save(self, path: Path) -> None:
        check(lib.nz_program_save(self.handle, bytes(path)))

    def __call__(self, *given: Array | Tensor) -> Tensor:
        inputs = [x if isinstance(x, Tensor) else wrap(x) for x in given]
        handles = (c.c_void_p * len(inputs))(*(x.handle for x in inputs))
        out = c.c_void_p()
        check(lib.nz_program_run(self.handle, handles, len(inputs), c.byref(out), 1))
        return Tensor(out, *inputs)


def nz(*arguments: object) -> Any:
    """Runs `nz run` or `nz eval`, and returns its JSON report."""
    command = [str(BUILD / "bin" / "nz"), *map(str, arguments), "--json"]
    untuned = {**os.environ, "GLIBC_TUNABLES": ""}
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=untuned)
    return json.loads(done.stdout)
