"""Reads and writes Matrix Market files beside SciPy, whose mmread is fast_matrix_market.

Both use every core. nzrt's read also checks the indices and sums repeats, and it starts with an
empty pool. `nz info` is a whole process, which goes on to examine the matrix.
"""

from __future__ import annotations

import argparse
import gzip
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from arrays import Array, Sparse
from library import call, check, context, lib, nz
from timing import time_once

SIZE = 1_000_000
LINE_BYTES = {"real": 34.7, "integer": 18.2, "pattern": 13.8}
ORDERS = ("by rows", "by columns", "shuffled", "with repeats", "symmetric")
REAL_FILES = ("west0067.mtx", "bcsstk13.mtx", "ca-CondMat.mtx", "single_cell_counts.mtx.gz")


def draw(field: str, order: str, megabytes: float) -> Any:
    """`with repeats` is shuffled, and lists one entry in a hundred twice."""
    random = np.random.default_rng(0)
    cells = random.integers(0, SIZE, (2, int(1e6 * megabytes / LINE_BYTES[field])))
    if order == "symmetric":
        cells = np.stack([cells.min(0), cells.max(0)])
    keys = np.sort(cells[0] * SIZE + cells[1])
    keys = keys[np.diff(keys, prepend=-1) > 0]
    if order == "with repeats":
        keys[1::100] = keys[:-1:100]
    if order in ("shuffled", "with repeats"):
        random.shuffle(keys)
    coords = np.array(np.divmod(keys, SIZE), np.int32)
    values: Array = random.standard_normal(len(keys)) if field == "real" else np.ones(len(keys))
    if field == "integer":
        values = random.integers(-999, 1000, len(keys))
    rows, columns = coords[::-1] if order in ("by columns", "symmetric") else coords
    return sp.coo_array((values, (rows, columns)), shape=(SIZE, SIZE))


def scipy_write(path: Path, matrix: Any, field: str | None, symmetry: str = "general") -> None:
    if path.suffix == ".gz":
        with gzip.open(path, "wb", compresslevel=1) as out:
            scipy.io.mmwrite(out, matrix, field=field, symmetry=symmetry)
    else:
        scipy.io.mmwrite(path, matrix, field=field, symmetry=symmetry)


def medians(
    sides: Mapping[str, Callable[[], object]], rounds: int, before: Callable[[], object]
) -> list[float]:
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, run in sides.items():
            before()
            times[name].append(time_once(run))
    return [statistics.median(each) for each in times.values()]


def assert_same(got: object, wanted: Any) -> None:
    assert isinstance(got, Sparse)
    assert got.shape == wanted.shape
    assert (sp.csr_array((got.values, tuple(got.coords)), got.shape) != wanted.tocsr()).nnz == 0


def compare(name: str, path: Path, folder: Path, rounds: int) -> None:
    copy = folder / ("copy.mtx.gz" if path.suffix == ".gz" else "copy.mtx")
    field = scipy.io.mminfo(path)[4]
    theirs, ours = scipy.io.mmread(path), call(lib.nz_tensor_read, bytes(path), None)
    assert_same(ours.value(), theirs)

    def start_afresh() -> None:
        lib.nz_context_trim(context, False)
        copy.unlink(missing_ok=True)

    reads = {
        "nzrt": lambda: call(lib.nz_tensor_read, bytes(path), None),
        "SciPy": lambda: scipy.io.mmread(path),
        "nz": lambda: nz("info", path),
    }
    writes = {
        "nzrt": lambda: check(lib.nz_tensor_write(context, bytes(copy), ours.handle)),
        "SciPy": lambda: scipy_write(copy, theirs, field),
    }
    read, scipy_read, command = medians(reads, rounds, start_afresh)
    write, scipy_written = medians(writes, rounds, start_afresh)
    print(
        f"| {name} | {path.stat().st_size / 1e6:.3g} "
        f"| {read:.4g} | {scipy_read:.4g} | {scipy_read / read:.1f}x | {command:.4g} "
        f"| {write:.4g} | {scipy_written:.4g} | {scipy_written / write:.1f}x |",
        flush=True,
    )


def drawn_cases(megabytes: float) -> Iterator[tuple[str, str, float, str]]:
    for field in LINE_BYTES:
        for order in ORDERS if field == "real" else ("by rows", "shuffled"):
            yield field, order, megabytes, ".mtx"
    yield "real", "by rows", megabytes / 10, ".mtx.gz"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="the cases whose name has this text")
    args = parser.parse_args()
    print("| Times in ms | MB | Read | mmread | | `nz info` | Write | mmwrite | |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in REAL_FILES:
            if args.only in f"matrices/{name}":
                compare(name, args.data / "matrices" / name, folder, 5 * args.rounds)
        for field, order, megabytes, extension in drawn_cases(args.megabytes):
            name, path = f"{field} {extension}, {order}", folder / f"drawn{extension}"
            if args.only in name:
                symmetry = "symmetric" if order == "symmetric" else "general"
                scipy_write(path, draw(field, order, megabytes), field, symmetry)
                compare(name, path, folder, args.rounds)


if __name__ == "__main__":
    main()
