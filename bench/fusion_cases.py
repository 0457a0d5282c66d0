"""The programs that fusion.py times, and their inputs."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from arrays import Array, aligned
from library import EXAMPLES

Inputs = dict[str, Any]  # NumPy arrays and SciPy CSR matrices


@dataclass
class Case:
    name: str
    text: str  # with one output
    make: Callable[[], Inputs]
    weights: tuple[str, ...] = ()  # inputs that are bound
    reads_indices: bool = False
    torch: Callable[..., Any] | None = None  # of the inputs, by name
    rival: str = ""  # another program for the same job


def noise(*shape: int, seed: int = 0) -> Array:
    """Uniform, with variance 1."""
    rng = np.random.default_rng([seed, *shape])
    return aligned((rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(12**0.5))


@functools.lru_cache(1)
def pattern(rows: int, columns: int, mean_length: int) -> tuple[Array, Array]:
    """Row lengths vary from none to twice the mean, and columns are spread over the whole row."""
    rng = np.random.default_rng(rows)
    lengths = rng.integers(0, 2 * mean_length + 1, rows, np.int32)
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    gap = np.repeat(columns // np.maximum(lengths, 1), lengths)
    place = np.arange(offsets[-1], dtype=np.int32) - np.repeat(offsets[:-1], lengths)
    return offsets, place * gap + (rng.random(len(gap), np.float32) * (gap - 0.5)).astype(np.int32)


def matrix(rows: int, columns: int, mean_length: int, seed: int = 0) -> Any:
    offsets, indices = pattern(rows, columns, mean_length)
    a = sp.csr_matrix((rows, columns), dtype=np.float32)
    a.indptr, a.indices, a.data = offsets, indices, noise(len(indices), seed=seed)
    return a


SIZES = {"small": (61, 37), "cache": (509, 251), "16m": (4096, 4096), "narrow": (2_400_000, 7)}
SPARSE_SIZES = {"small": (200, 11), "cache": (6007, 21), "16m": (524_288, 32)}
NAMED = "sum(relu(add(multiply(a, x), b)), axis=[-1])"
SIX_OPS = "square(leaky_relu(clip(abs(scale(relu(x), scale=2, bias=-1)), max=2), alpha=0.1))"
SIX_COSTLY_OPS = "sqrt(log1p(abs(tanh(scale(sin(x), scale=2, bias=-1)))))"
SOFTMAX = "e = exp(x - max(x, axis=-1, keepdim=True)); e / sum(e, axis=-1, keepdim=True)"
LAYER_NORM = (
    "d = x - mean(x, axis=-1, keepdim=True)\n"
    "d / sqrt(mean(d * d, axis=-1, keepdim=True) + 1e-5) * g + b"
)
GELU = "0.5 * x * (1 + tanh(0.7978846 * (x + 0.044715 * x * x * x)))"


def torch_softmax(x: Any) -> Any:
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(-1, keepdim=True)


def torch_layer_norm(x: Any, g: Any, b: Any) -> Any:
    d = x - x.mean(-1, keepdim=True)
    return d / ((d * d).mean(-1, keepdim=True) + 1e-5).sqrt() * g + b


def torch_named(a: Any, x: Any, b: Any) -> Any:
    return (a * x + b).relu().sum(-1)


def torch_gelu(x: Any) -> Any:
    return 0.5 * x * (1 + (0.7978846 * (x + 0.044715 * x * x * x)).tanh())


# Each input is a whole matrix (M), one of its rows (R), or a transposed matrix (T).
DENSE: dict[str, tuple[str, dict[str, str], Callable[..., Any]]] = {
    "sum": (NAMED, {"a": "M", "x": "M", "b": "M"}, torch_named),
    "sum_rows": (NAMED, {"a": "M", "x": "R", "b": "R"}, torch_named),
    "softmax": (SOFTMAX, {"x": "M"}, torch_softmax),
    "layer_norm": (LAYER_NORM, {"x": "M", "g": "R", "b": "R"}, torch_layer_norm),
    "gelu": (GELU, {"x": "M"}, torch_gelu),
    "columns": (
        "sum(square(x - y), axis=0)",
        {"x": "M", "y": "M"},
        lambda x, y: ((x - y) ** 2).sum(0),
    ),
    "transposed": (
        "relu(x + transpose(y)) * 2",
        {"x": "M", "y": "T"},
        lambda x, y: (x + y.T).relu() * 2,
    ),
}


def dense_inputs(kinds: dict[str, str], rows: int, columns: int) -> Inputs:
    shapes = {"M": (rows, columns), "R": (columns,), "T": (columns, rows)}
    return {name: noise(*shapes[kinds[name]], seed=i) for i, name in enumerate(kinds)}


def sparse_inputs(names: str, vectors: str, rows: int, length: int) -> Inputs:
    """The matrices share a pattern."""
    inputs = {name: matrix(rows, rows, length, seed) for seed, name in enumerate(names)}
    return inputs | {name: noise(rows) for name in vectors}


def loops() -> Iterator[Case]:
    """torch.compile takes seconds for each case, so it gets only two of the sizes."""
    for name, (text, kinds, peer) in DENSE.items():
        for size, shape in SIZES.items():
            make = functools.partial(dense_inputs, kinds, *shape)
            yield Case(
                f"{name}.{size}", text, make, torch=peer if size in ("cache", "16m") else None
            )
    for name, text, matrices, vectors in (
        ("sum_csr", NAMED, "axb", ""),
        ("sum_csr_vector", NAMED, "ab", "x"),
        ("chain_csr", SIX_OPS, "x", ""),
        ("costly_chain_csr", SIX_COSTLY_OPS, "x", ""),
    ):
        for size, shape in SPARSE_SIZES.items():
            make = functools.partial(sparse_inputs, matrices, vectors, *shape)
            yield Case(f"{name}.{size}", text, make, reads_indices=bool(vectors))


def layer_inputs(a: Callable[[], Any], width: int) -> Inputs:
    left = a()
    return {"a": left, "w": noise(left.shape[1], width, seed=1), "b": noise(width)}


def attention_inputs(length: int, keys: int) -> Inputs:
    inputs = {name: noise(length, 64, seed=seed) for seed, name in enumerate("qkv")}
    return inputs | {"m": matrix(length, length, keys)}


def products() -> Iterator[Case]:
    for size, rows, length, width in (("small", 2708, 5, 16), ("large", 100_000, 10, 64)):
        make = functools.partial(layer_inputs, functools.partial(matrix, rows, rows, length), width)
        yield Case(f"spmm.{size}", "relu(a @ w + b)", make, reads_indices=True)
    for size, rows, inner, width in (("small", 301, 65, 33), ("large", 50_000, 100, 128)):
        make = functools.partial(layer_inputs, functools.partial(noise, rows, inner), width)
        yield Case(
            f"matmul.{size}", "relu(a @ w + b)", make, torch=lambda a, w, b: (a @ w + b).relu()
        )
    for size, length, keys in (("small", 512, 16), ("large", 16_384, 64)):
        yield Case(
            f"attention.{size}",
            "softmax(scale(masked_matmul(q, transpose(k), m), scale=0.125)) @ v",
            functools.partial(attention_inputs, length, keys),
            reads_indices=True,
            rival="fused_attention(q, k, v, m)",
        )


def example(path: str) -> str:
    """Its weights become inputs, to be bound."""
    return re.sub(r'param\("(\w+)"\)', r"\1", (EXAMPLES / path).read_text())


def graph_inputs(graph: Callable[[], Any], weights: dict[str, tuple[int, ...]]) -> Inputs:
    adj = graph()
    adj.data = aligned(np.ones(adj.nnz, np.float32))
    inputs = {name: noise(*shape) * np.float32(0.1) for name, shape in weights.items()}
    return inputs | {"adj": adj, "x": noise(adj.shape[0], 100)}


def dnn_inputs(folder: Path) -> Inputs:
    layers = {f"w{i:02}": sp.load_npz(folder / f"layer{i:02}.npz") for i in range(1, 31)}
    return layers | {"images": scipy.io.mmread(folder / "images.mtx").tocsr().astype(np.float32)}


def networks(data: Path) -> Iterator[Case]:
    graphs: dict[str, Callable[[], Any]] = {
        "cora": lambda: sp.load_npz(data / "graphs/cora/adjacency.npz").tocsr(),
        "large": lambda: matrix(70_000, 70_000, 14),
    }
    shapes: dict[str, dict[str, tuple[int, ...]]] = {
        "gcn": {"w0": (100, 64), "b0": (64,), "w1": (64, 64), "b1": (64,)},
        "gat": {"w": (100, 64), "att_src": (8, 8), "att_dst": (8, 8), "bias": (64,)},
    }
    for name, weights in shapes.items():
        text = example(f"graphs/{name}.nz")
        for size, graph in graphs.items():
            make = functools.partial(graph_inputs, graph, weights)
            yield Case(f"{name}.{size}", text, make, tuple(weights), reads_indices=True)
            yield Case(f"{name}_bound.{size}", text, make, (*weights, "adj"), reads_indices=True)
    make = functools.partial(dnn_inputs, data / "matrices/sparse-dnn")
    layers = tuple(f"w{i:02}" for i in range(1, 31))
    yield Case("sparse_dnn", example("sparse_dnn/network.nz"), make, layers, reads_indices=True)


def all_cases(data: Path) -> list[Case]:
    return [*loops(), *products(), *networks(data)]
