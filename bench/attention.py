"""Attention as separate ops, fused and unfused, over masks and widths."""

from __future__ import annotations

import functools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from fusion import Run, side, stored_values, tensors_of
from fusion_cases import Case, Inputs, matrix, noise
from timing import race

DOTS = "softmax(scale(masked_matmul(q, k, m, transpose_y=True), scale=0.125)) @ v"
TERMS = "softmax(leaky_relu(mask_as(q, m) + mask_as(k, m), alpha=0.2), axis=1) @ v"
WIDTHS = (8, 16, 64, 256)
HEADS = ((1, 7), (1, 64), (8, 8), (4, 64), (40, 4))


def masks(data: Path) -> dict[str, Any]:
    band = sp.diags([1.0] * 65, range(-32, 33), (2000, 2000))
    return {
        "tiny": matrix(30, 30, 4),
        "cora": sp.load_npz(data / "graphs/cora/adjacency.npz").tocsr(),
        "1 a row": matrix(20_000, 20_000, 1),
        "10 a row": matrix(50_000, 50_000, 10),
        "100 a row": matrix(2000, 2000, 100),
        "1000 a row": matrix(300, 4000, 1000),
        "band": band.tocsr().astype(np.float32),
    }


def gain(text: str, mask: Any, *shapes: tuple[int, ...]) -> str:
    inputs: Inputs = {"qkv"[i]: noise(*shape, seed=i) for i, shape in enumerate(shapes)}
    case = Case("", text, functools.partial(dict, inputs, m=mask))
    tensors = tensors_of(case.make())
    fused, unfused = (Run(text, fuse, case, tensors) for fuse in (True, False))
    sides = {"fused": side(fused, stored_values), "unfused": side(unfused, stored_values)}
    times = race(sides, stored_values(unfused()), rounds=3)
    mark = " " if len(fused.steps()) == 1 else "*"
    return f"{times['unfused'].steady_ms / times['fused'].steady_ms:6.2f}{mark}"


def main() -> None:
    print("\nAttention: the unfused time over the fused one. A star marks a declined shortcut.")
    print("Dot products by their width, and then added terms by heads and width.")
    print(" " * 10, *(f"{x:6} " for x in WIDTHS), *(f"{f'{h}x{c}':>6} " for h, c in HEADS))
    for name, m in masks(Path(sys.argv[1])).items():
        rows, keys = m.shape
        dots = [gain(DOTS, m, (rows, d), (keys, d), (keys, d)) for d in WIDTHS]
        terms = [gain(TERMS, m, (rows, 1, h), (1, keys, h), (keys, h, c)) for h, c in HEADS]
        print(f"{name:10}", *dots, *terms, flush=True)


if __name__ == "__main__":
    main()
