"""How each peer takes and returns tensors. A peer is imported when it is first used."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrays import ALL, HALVES, SINGLE_DOUBLE, Sparse, Value, from_csr


class LazyModule:
    def __init__(self, name: str) -> None:
        self.module_name = name

    def __getattr__(self, key: str) -> Any:
        value = getattr(importlib.import_module(self.module_name), key)
        setattr(self, key, value)  # so that a timed call does not come here
        return value


torch, paddle, mkl = LazyModule("torch"), LazyModule("paddle"), LazyModule("mkl")
sp, special = LazyModule("scipy.sparse"), LazyModule("scipy.special")
sparse_linalg, spconv = LazyModule("scipy.sparse.linalg"), LazyModule("spconv.pytorch")
torch_nn, paddle_nn = LazyModule("torch.nn.functional"), LazyModule("paddle.nn.functional")
# The eager ops behind paddle.sparse, with the attributes that a saved program has.
paddle_ops = LazyModule("paddle._C_ops")


def to_scipy(x: Value) -> Any:
    if not isinstance(x, Sparse):
        return x
    if x.layout == "csr":
        return sp.csr_array((x.values, x.coords[1], x.offsets()), x.shape)
    matrix = sp.coo_array((x.values, tuple(x.coords)), x.shape)
    matrix.has_canonical_format = is_sorted(x)
    return matrix


def is_sorted(x: Sparse) -> bool:
    places = np.ravel_multi_index(tuple(x.coords), x.shape[: len(x.coords)])
    return bool((np.diff(places) > 0).all())


def sorted_rows(a: Any) -> Any:
    """Sorts a SciPy matrix in place."""
    a.sort_indices()
    return a


def from_scipy(x: Any) -> Value:
    if not hasattr(x, "tocoo"):
        return x if isinstance(x, Sparse) else np.asarray(x)
    entries = x.tocoo()
    return Sparse(x.format, x.shape, np.stack(entries.coords), entries.data)


def to_torch(x: Value) -> Any:
    if not isinstance(x, Sparse):
        if x.dtype.name == "bfloat16":
            return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(x)
    if x.layout == "csr":
        return torch.sparse_csr_tensor(
            *map(to_torch, (x.offsets(), x.coords[1], x.values)), x.shape
        )
    coords = to_torch(x.coords).long()  # its COO has no other width
    return torch.sparse_coo_tensor(coords, to_torch(x.values), x.shape, is_coalesced=is_sorted(x))


def from_torch(x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return np.asarray(x)
    if x.layout == torch.sparse_coo:
        return Sparse("coo", tuple(x.shape), x._indices().numpy(), from_torch(x._values()))
    if x.layout == torch.sparse_csr:
        lengths = np.diff(x.crow_indices().numpy())
        return from_csr(tuple(x.shape), lengths, x.col_indices().numpy(), from_torch(x.values()))
    if x.dtype == torch.bfloat16:
        return x.view(torch.int16).numpy().view("bfloat16")
    return x.numpy()


def to_paddle(x: Value) -> Any:
    if not isinstance(x, Sparse):
        return paddle.to_tensor(x.view(np.uint16) if x.dtype.name == "bfloat16" else x)
    eager, values = paddle.base.core.eager, to_paddle(x.values)
    if x.layout == "coo":
        return eager.sparse_coo_tensor(to_paddle(x.coords), values, list(x.shape), True)
    parts = to_paddle(x.offsets().ravel()), to_paddle(x.coords[-1]), values
    return eager.sparse_csr_tensor(*parts, list(x.shape), True)


def from_paddle(x: Any) -> Any:
    shape = tuple(x.shape)
    if x.is_sparse_coo():
        # A full sum has indices [1] and values [].
        coords, values = np.atleast_2d(x.indices().numpy()), np.atleast_1d(from_paddle(x.values()))
        return Sparse("coo", shape, coords, values)
    if x.is_sparse_csr():
        lengths = np.diff(x.crows().numpy().reshape(-1, shape[-2] + 1))
        return from_csr(shape, lengths, x.cols().numpy(), from_paddle(x.values()))
    return x.numpy().view("bfloat16") if x.dtype == paddle.bfloat16 else x.numpy()


def to_mkl(x: Value) -> Any:
    return mkl.wrap(to_scipy(x)) if isinstance(x, Sparse) else x


def from_mkl(x: Any) -> Value:
    return from_csr(*x.parts()) if isinstance(x, mkl.Matrix) else x


@dataclass(frozen=True)
class Peer:
    name: str
    give: Callable[[Value], Any]
    take: Callable[[Any], Value]
    dtypes: tuple[str, ...] = ALL
    widens_halves: bool = False  # it checks them in float32, and is not timed on them


NO_WIDE_UNSIGNED = tuple(name for name in ALL if name not in ("uint16", "uint32", "uint64"))
NUMPY = Peer("NumPy", lambda x: x, from_scipy, widens_halves=True)
SCIPY = Peer("SciPy", to_scipy, from_scipy, widens_halves=True)
TORCH = Peer("PyTorch", to_torch, from_torch, NO_WIDE_UNSIGNED)
PADDLE = Peer("Paddle", to_paddle, from_paddle, NO_WIDE_UNSIGNED)
MKL = Peer("MKL", to_mkl, from_mkl, SINGLE_DOUBLE)
SPCONV = Peer("spconv", to_torch, from_torch, ("float32",))
PEERS = {peer.name.lower(): peer for peer in (NUMPY, SCIPY, TORCH, PADDLE, MKL, SPCONV)}


def lacks_kernel(error: Exception) -> bool:
    """Whether PyTorch or Paddle is saying that it has no kernel for a dtype."""
    words = r"not implemented for|not (be )?registered|not support(ed)?\b|[Uu]nsupported"
    return bool(re.search(words, str(error)))


def widened(x: Value) -> Value:
    return x.astype(np.float32) if x.dtype.name in HALVES else x
