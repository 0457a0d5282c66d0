"""The 30-layer sparse network, fused and unfused, beside SciPy and MKL."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import mkl
from arrays import Array, Sparse
from fusion import Run, side, tensors_of
from fusion_cases import networks
from library import value_of
from timing import race


def by_mkl(y: Any, weights: mkl.Matrix) -> Any:
    """Its rows are left unsorted, which is faster and does the next layer no harm."""
    left = mkl.wrap(y)
    product = mkl.making(left, False, mkl.mkl.mkl_sparse_spmm, mkl.NON_TRANSPOSE, left, weights)
    shape, lengths, columns, values = product().parts()
    offsets = np.concatenate([[0], lengths]).cumsum(dtype=np.int32)
    return sp.csr_matrix((values, columns, offsets), shape)


def infer(multiply: Callable[[Any, Any], Any], y: Any, layers: Sequence[Any]) -> Any:
    for weights in layers:
        y = multiply(y, weights)
        y.data -= np.float32(0.3)
        np.clip(y.data, 0, 32, out=y.data)
        y.eliminate_zeros()
    return y


def categories(y: Any) -> Array:
    return np.flatnonzero(np.diff(y.indptr))


def our_categories(handle: Any) -> Array:
    value = value_of(handle)
    assert not isinstance(value, Sparse)
    return value.ravel()


def main() -> None:
    case = next(x for x in networks(Path(sys.argv[1])) if x.name == "sparse_dnn")
    inputs = case.make()
    tensors = tensors_of(inputs)
    images, layers = inputs["images"], [inputs[name] for name in case.weights]
    runs = {
        "SciPy": functools.partial(infer, lambda y, w: y @ w, images, layers),
        "MKL": functools.partial(infer, by_mkl, images, [mkl.wrap(w) for w in layers]),
    }
    sides = {
        name: side(Run(case.text, name == "fused", case, tensors), our_categories)
        for name in ("fused", "unfused")
    } | {name: side(run, categories) for name, run in runs.items()}
    times = race(sides, categories(runs["SciPy"]()))
    print("\nThe 30-layer sparse network. The peers take the tail through NumPy.")
    for name, each in times.items():
        print(f"{name:8} {each.steady_ms:8.2f} ms {each.steady_ms / times['fused'].steady_ms:6.2f}")


if __name__ == "__main__":
    main()
