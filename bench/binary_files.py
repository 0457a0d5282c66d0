"""Times reading and writing binary files beside NumPy, SciPy and safetensors.

Each side must read what the other wrote, bit for bit. The files are in the page cache.
"""

from __future__ import annotations

import argparse
import ctypes as c
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import scipy.sparse

import library
from arrays import Sparse
from library import Tensor, lib
from timing import time_once

ROUNDS = 5
Job = Callable[[], object]


class FileEntry(c.Structure):
    _fields_ = (
        ("path", c.c_char_p),
        ("name", c.c_char_p),
        ("tensor", c.c_void_p),
        ("progress", c.c_void_p),
        ("progress_arg", c.c_void_p),
        ("compress", c.c_bool),
    )


def read(path: Path) -> Tensor:
    return library.call(lib.nz_tensor_read, bytes(path), None)


def write(path: Path, x: Tensor, compress: bool = False) -> None:
    entry = FileEntry(bytes(path), b"x", x.handle, compress=compress)
    library.check(lib.nz_tensors_write(library.context, c.byref(entry), 1))


def race(name: str, ours: Job, theirs: Job, before: Job = lambda: None) -> None:
    """Memory is given back between rounds, so each read pays for fresh pages."""
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for job, each in zip((ours, theirs), times, strict=True):
            before()
            lib.nz_context_trim(library.context, True)
            each.append(time_once(job))
    our_ms, their_ms = map(statistics.median, times)
    print(f"| {name} | {our_ms:.2f} | {their_ms:.2f} | {their_ms / our_ms:.2f}x |", flush=True)


def assert_same(ours: Tensor, theirs: Any) -> None:
    got = ours.value()
    if isinstance(got, Sparse):
        wanted = theirs.asformat(got.layout).tocoo()
        assert got.shape == wanted.shape and np.array_equal(got.coords, wanted.coords)
        assert got.values.tobytes() == wanted.data.tobytes()
    else:
        assert got.shape == theirs.shape and got.tobytes() == theirs.astype(got.dtype).tobytes()


def compare(
    name: str,
    path: Path,
    data: Any,
    save: Callable[[Path, Any], object],
    load: Callable[[Path], Any],
    compress: bool | None = False,
) -> None:
    """`compress` is None for a form that nzrt only reads."""
    save(path, data)
    x = read(path)
    assert_same(x, data)
    race(f"read {name}", partial(read, path), partial(load, path))
    if compress is None:
        return
    remove = partial(path.unlink, missing_ok=True)
    race(f"write {name}", partial(write, path, x, compress), partial(save, path, data), remove)
    write(path, x, compress)
    assert_same(x, load(path))


def compare_dense(folder: Path, elements: int) -> None:
    array = np.random.default_rng(0).random((elements // 1000, 1000), np.float32)
    path = folder / "a.npy"
    compare(".npy", path, array, np.save, np.load)
    swapped, by_column = array.astype(">f4"), np.asfortranarray(array)
    compare(".npy, big-endian", path, swapped, np.save, lambda p: np.load(p).astype("<f4"), None)
    compare(".npy, Fortran order", path, by_column, np.save, lambda p: np.load(p).copy("C"), None)
    compare(
        ".safetensors",
        folder / "a.safetensors",
        array,
        lambda p, x: safetensors.numpy.save_file({"x": x}, p),
        lambda p: safetensors.numpy.load_file(p)["x"],
    )


def compare_sparse(folder: Path, entries: int, compressed: bool) -> None:
    rng, rows, path = np.random.default_rng(0), entries // 80 * 4, folder / "a.npz"
    shape = (rows, rows)
    csr = scipy.sparse.random_array(shape, density=20 / rows, format="csr", dtype="f4", rng=rng)
    blocks = scipy.sparse.kron(csr[: rows // 16, : rows // 4], np.ones((4, 4), "f4") * 3, "bsr")
    bands = scipy.sparse.dia_array((rng.random((20, rows), np.float32), range(-10, 10)), shape)
    save = partial(scipy.sparse.save_npz, compressed=compressed)
    load = scipy.sparse.load_npz
    kind = ", compressed" if compressed else ""
    for matrix in (csr, csr.tocoo()):
        compare(f".npz, {matrix.format}{kind}", path, matrix, save, load, compressed)
    for matrix in () if compressed else (csr.tocsc(), blocks, bands):
        compare(
            f".npz, {matrix.format} as CSR", path, matrix, save, lambda p: load(p).tocsr(), None
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="not used")
    parser.add_argument("--megabytes", type=float, default=64, help="a tenth of it if compressed")
    size = int(parser.parse_args().megabytes * 1e6)
    print("| Job | nzrt, ms | Peer, ms | Speed-up |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        compare_dense(Path(folder), size // 4)
        compare_sparse(Path(folder), size // 8, False)
        compare_sparse(Path(folder), size // 80, True)


if __name__ == "__main__":
    main()
