"""Sparse x dense in float32, beside MKL on its best kernels."""

from __future__ import annotations

import argparse
import ctypes as c
import mmap
import re
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

import library
import mkl
from arrays import Array
from library import Tensor, lib
from timing import Side, race

# The kernel was tuned on the first set. The second shows whether that carries over.
TUNED = (
    "graphs/cora/adjacency.npz",
    "graphs/pubmed/adjacency.npz",
    "matrices/ca-CondMat.mtx",
    "matrices/bayer10.mtx",
    "matrices/bcsstk13.mtx",
    "matrices/hangGlider_2.mtx",
    "matrices/lp_e226.mtx",
    "matrices/pruned/resnet50_conv3x3_magnitude_95.npz",
    "matrices/pruned/transformer_ffn1_magnitude_90.npz",
)
HELD_OUT = (
    "graphs/cora/features.npz",
    "matrices/Franz6_id1959_aug.mtx",
    "matrices/cryg2500.mtx",
    "matrices/zenios.mtx",
    "matrices/single_cell_counts.mtx.gz",
    "matrices/pruned/transformer_ffn2_vardropout_90.npz",
)


def power_law(rng: np.random.Generator, rows: int, entries: int) -> Any:
    weights = np.arange(1, rows + 1) ** -0.7
    ends = rng.permutation(rows)[rng.choice(rows, (2, entries), p=weights / weights.sum())]
    return sp.coo_matrix((np.ones(entries), ends), (rows, rows))


def stencil(side: int) -> Any:
    steps = [0, 1, -1, side, -side, side**2, -(side**2)]
    return sp.diags([1.0] * 7, steps, (side**3, side**3))


def matrices(data: Path, held_out: bool, rng: np.random.Generator) -> Iterator[tuple[str, Any]]:
    for name in HELD_OUT if held_out else TUNED:
        path = data / name
        label = f"{path.parent.name} {path.stem}" if "graphs" in name else path.stem[:24]
        yield label, sp.load_npz(path) if path.suffix == ".npz" else scipy.io.mmread(path)
    if held_out:
        yield "uniform", sp.random(120_000, 120_000, 1e-4, random_state=rng)
        yield "power law", power_law(rng, 70_000, 1_000_000)
    else:
        yield "power law", power_law(rng, 200_000, 4_000_000)
        yield "stencil", stencil(100)


def aligned(rows: int, width: int) -> Array:
    """Page-aligned and on huge pages, which is the best case for both sides."""
    memory = mmap.mmap(-1, rows * width * 4, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.float32).reshape(rows, width)


def our_product(a: Any, x: Array) -> Callable[[], Tensor]:
    """Each call releases the last result and allocates a new one, as a C caller's loop does."""
    result = Tensor(c.c_void_p(), library.csr(a), library.wrap(x))
    handles = [operand.handle for operand in result.borrowed if isinstance(operand, Tensor)]
    arguments = library.context, *handles, c.byref(result.handle)

    def run() -> Tensor:
        lib.nz_tensor_release(result.handle)
        library.check(lib.nz_matmul(*arguments))
        return result

    return run


def compare(name: str, a: Any, width: int, rng: np.random.Generator) -> tuple[float, float]:
    """Prints a row, and returns MKL's time over ours for the first call and the steady state."""
    x = aligned(a.shape[1], width)
    rng.random(dtype=np.float32, out=x)
    # Neither side's first call is charged for the page faults of its output.
    outputs = [aligned(a.shape[0], width) for _ in range(2)]
    outputs[0][:] = outputs[1][:] = np.nan
    library.call(lib.nz_relu, library.wrap(outputs[0]))
    sides = {
        "nzrt": Side(lambda: our_product(a, x), Tensor.numpy),
        "plain": Side(lambda: mkl.product(mkl.wrap(a), x, outputs[0], False), np.asarray),
        "hinted": Side(lambda: mkl.product(mkl.wrap(a), x, outputs[1], True), np.asarray),
    }
    times = race(sides, a @ x)
    ours = times.pop("nzrt")
    first = min(peer.first_ms for peer in times.values())
    steady = min(peer.steady_ms for peer in times.values())
    print(
        f"{name:24} {width:5} {ours.first_ms:9.3f} {first:9.3f} {first / ours.first_ms:6.2f}"
        f" {ours.steady_ms:9.4f} {steady:9.4f} {steady / ours.steady_ms:6.2f}",
        flush=True,
    )
    return first / ours.first_ms, steady / ours.steady_ms


def run_set(args: argparse.Namespace, held_out: bool) -> None:
    rng = np.random.default_rng(args.seed)
    ratios: list[tuple[float, float]] = []
    print(f"\n{'held out' if held_out else 'tuned on':24} width {'first call':>26} {'steady':>26}")
    print(f"{'(ms)':30}" + 2 * f" {'nzrt':>9} {'MKL':>9}  ratio")
    for name, given in matrices(args.data, held_out, rng):
        if not re.search(args.only, name):
            continue
        a = sp.csr_matrix(given, dtype=np.float32)
        a.sum_duplicates()
        a.data = rng.uniform(-1, 1, a.nnz).astype(np.float32)
        widths = (16, 32, 50, 96, 200, 256) if held_out else (16, 33, 64, 100, 256)
        ratios += [compare(name, a, width, rng) for width in widths]
    if ratios:
        first, steady = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
        print(f"geometric mean of {len(ratios)}: first call {first:.2f}, steady {steady:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", choices=("tuned", "held-out", "both"), default="both")
    parser.add_argument("--only", default="", help="a pattern for matrices' names")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    # Start both libraries and their threads, so that no case's first call pays for that.
    warm = sp.csr_matrix(stencil(20), dtype=np.float32)
    mkl.product(mkl.wrap(warm), aligned(8000, 16), aligned(8000, 16), False)()
    our_product(warm, aligned(8000, 16))()
    print(f"Sparse x dense. MKL is on its {mkl.kernels_in_use()} kernels; ratio is MKL / nzrt.")
    for held_out in (False, True):
        if args.set != ("tuned" if held_out else "held-out"):
            run_set(args, held_out)


if __name__ == "__main__":
    main()
