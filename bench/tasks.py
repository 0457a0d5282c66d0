"""Whole tasks beside SciPy and PyTorch, from raw arrays to the result, with no plan reused."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
import torch

from arrays import Array
from library import Program, Tensor, call, csr, lib, nz, sizes, wrap
from spmm import power_law
from timing import Side, race

Job = Callable[[], Any]

CSR_LAYOUT = 3
GCN = """
adj = input("adj", layout="csr", dtype="float32", shape=[-1, -1])
w0 = param("w0")
w1 = param("w1")
hidden = relu(matmul(adj, matmul(x, w0)))
output(logits=adj @ (hidden @ w1))
"""


def fingerprint(result: Any) -> Array:
    """A dense result itself, or a sparse one times a fixed matrix."""
    if isinstance(result, Tensor):
        if lib.nz_tensor_sparse_rank(result.handle) == 0:
            return result.numpy()
        columns = lib.nz_tensor_shape(result.handle)[1]
        dtype = lib.nz_dtype_name(lib.nz_tensor_dtype(result.handle)).decode()
        return call(lib.nz_matmul, result, wrap(probe(columns).astype(dtype))).numpy()
    if isinstance(result, torch.Tensor) and result.layout != torch.strided:
        result = result @ torch.from_numpy(probe(result.shape[1]))
    return np.asarray(result @ probe(result.shape[1]) if sp.issparse(result) else result)


def probe(rows: int) -> Array:
    return np.random.default_rng(1).random((rows, 2), np.float32)


def side(job: Job) -> Side:
    return Side(lambda: job, fingerprint)


def compare(name: str, ours: Job, peers: Mapping[str, Job]) -> None:
    sides = {key: side(job) for key, job in {"nzrt": ours, **peers}.items()}
    times = race(sides, fingerprint(peers["SciPy"]()), 5)
    own = times.pop("nzrt")
    best = min(times, key=lambda key: times[key].steady_ms)
    peer = times[best]
    print(
        f"{name:26} {best:8} {own.first_ms:9.3f} {peer.first_ms:9.3f} {own.steady_ms:9.3f}"
        f" {peer.steady_ms:9.3f} {peer.steady_ms / own.steady_ms:6.2f}",
        flush=True,
    )


def torch_csr(a: Any) -> torch.Tensor:
    parts = (torch.from_numpy(part) for part in (a.indptr, a.indices, a.data))
    return torch.sparse_csr_tensor(*parts, a.shape)


def compare_structure(name: str, a: Any, folder: Path) -> None:
    rng = np.random.default_rng(0)
    a = sp.csr_matrix(a, dtype=np.float32)
    a.data = rng.uniform(-1, 1, a.nnz).astype(np.float32)
    b = a[np.roll(np.arange(a.shape[0]), 1)]
    order, entries = rng.permutation(a.nnz), a.tocoo()
    coords, values = np.stack([entries.row, entries.col])[:, order], entries.data[order]

    def coo() -> Tensor:
        return call(lib.nz_sparse_coo_tensor, wrap(values), wrap(coords), *sizes(a.shape))

    def to_csr() -> Tensor:
        result = call(lib.nz_to_sparse_csr, coo())
        assert lib.nz_tensor_layout(result.handle) == CSR_LAYOUT
        return result

    compare(
        f"unsorted to CSR, {name}",
        to_csr,
        {"SciPy": lambda: sp.coo_matrix((values, coords), a.shape).tocsr()},
    )
    compare(
        f"transpose, {name}",
        lambda: call(lib.nz_transpose, csr(a), None),
        {"SciPy": lambda: a.T.tocsr()},
    )
    compare(
        f"add, {name}",
        lambda: call(lib.nz_add, csr(a), csr(b)),
        {"SciPy": lambda: a + b, "PyTorch": lambda: torch_csr(a) + torch_csr(b)},
    )
    path = folder / "a.mtx"
    scipy.io.mmwrite(path, a)
    compare(
        f"read .mtx, {name}",
        lambda: call(lib.nz_tensor_read, bytes(path), None),
        {"SciPy": lambda: scipy.io.mmread(path)},
    )


def compare_cora(cora: Path, folder: Path) -> None:
    linked = sp.load_npz(cora / "adjacency.npz") + sp.eye(2708)
    root = sp.diags(np.asarray(linked.sum(1)).ravel() ** -0.5)
    words = sp.load_npz(cora / "features.npz")
    adj = sp.csr_matrix(root @ linked @ root, dtype=np.float32)
    x = sp.csr_matrix(words / words.sum(1), dtype=np.float32)
    w0, w1 = (np.load(cora / f"gcn_w{i}.npy") for i in (0, 1))
    (folder / "gcn.nz").write_text(GCN)
    weights = f"a={cora}/gcn_w0.npy", f"b={cora}/gcn_w1.npy"
    nz("eval", "output(w0=a, w1=b)", *weights, "-o", folder / "gcn.safetensors")
    program, inputs = Program(folder / "gcn.nz"), (csr(adj), csr(x))
    t_adj, t_x, t_w0, t_w1 = torch_csr(adj), torch_csr(x), *map(torch.from_numpy, (w0, w1))
    peers = {
        "SciPy": lambda: adj @ (np.maximum(adj @ (x @ w0), 0) @ w1),
        "PyTorch": lambda: t_adj @ ((t_adj @ (t_x @ t_w0)).relu_() @ t_w1),
    }
    compare("Cora network", lambda: program(*inputs), peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print(
        "\nOther jobs. The peer is the faster of those run; ratio is its steady time over nzrt's."
    )
    print(f"{'(ms)':26} {'peer':8} {'first':>9} {'peer':>9} {'steady':>9} {'peer':>9}  ratio")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare_cora(data / "graphs" / "cora", folder)
        compare_structure("187k", scipy.io.mmread(data / "matrices" / "ca-CondMat.mtx"), folder)
        compare_structure("4M", power_law(np.random.default_rng(0), 200_000, 4_000_000), folder)


if __name__ == "__main__":
    main()
