"""Runs examples/graphs through nz, beside SciPy and on request PyTorch Geometric."""

from __future__ import annotations

import argparse
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from arrays import difference
from library import EXAMPLES, nz
from peers import from_scipy, sorted_rows, torch

ROUNDINGS = 64
FEATURES, CHANNELS = 19, 40
NODES = (23, 3001)

Finding = tuple[str, str]  # what was compared, and how it differs


def check_cells(data: Path, folder: Path) -> Iterator[Finding]:
    path = data / "matrices" / "single_cell_counts.mtx.gz"
    counts = sp.csr_array(scipy.io.mmread(path), dtype=np.float64)
    x = counts[:, (counts > 0).sum(0) >= 15]
    x = x[(x > 0).sum(1) >= 3]
    assert all(0 < kept < had for kept, had in zip(x.shape, counts.shape, strict=True))
    wanted = sorted_rows(sp.csr_array(x * (10_000 / x.sum(0))).log1p())
    text = (EXAMPLES / "graphs" / "cells.nz").read_text()
    nz("eval", text, f"counts={path}", "-o", folder / "cells.npz")
    got = from_scipy(sp.load_npz(folder / "cells.npz"))
    label = f"cells.nz beside SciPy, {counts.shape} to {wanted.shape} with {wanted.nnz} entries"
    yield label, difference(got, from_scipy(wanted), ROUNDINGS)


def directed_graph(nodes: int, rng: np.random.Generator) -> Any:
    """Shuffled edges, and every third node has a self-loop.

    The first node only sends, the second only receives, the fourth has only its loop, and the third
    and the last have no edge at all.
    """
    edges = rng.integers(4, nodes - 1, (2, 5 * nodes))
    edges[1, :nodes] = 4  # a hub
    loops = np.arange(3, nodes - 1, 3)
    edges = np.unique(np.hstack([edges, [[0, 5], [5, 1]], [loops, loops]]), axis=1)
    edges = rng.permutation(edges, 1)
    return sp.coo_array((np.ones(edges.shape[1], np.float32), tuple(edges)), (nodes, nodes))


def check_networks(folder: Path) -> Iterator[Finding]:
    import graph_networks  # which needs PyTorch

    rng = np.random.default_rng(0)
    for name, nodes in itertools.product(graph_networks.NETWORKS, NODES):
        network, a = graph_networks.build(name, FEATURES, CHANNELS), directed_graph(nodes, rng)
        network.save_weights(folder / "weights.safetensors")
        x = rng.standard_normal((nodes, FEATURES), np.float32)
        np.save(folder / "x.npy", x)
        edges = torch.from_numpy(np.stack(a.coords)).long()
        wanted = network.run(torch.from_numpy(x), edges).numpy()
        for layout, options in itertools.product(("coo", "csr"), ([], ["--no-fuse"])):
            sp.save_npz(folder / "adj.npz", a.asformat(layout))
            inputs = f"adj={folder}/adj.npz", f"x={folder}/x.npy"
            files = "--params", folder / "weights.safetensors", "-o", folder / "out.npy"
            nz("run", EXAMPLES / "graphs" / f"{name}.nz", *inputs, *files, *options)
            label = " ".join([f"{name}.nz beside PyG, {nodes} nodes as {layout}", *options])
            yield label, difference(np.load(folder / "out.npy"), wanted, ROUNDINGS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="", help="the folder of real data")
    parser.add_argument("--torch", action="store_true", help="compare with PyTorch Geometric too")
    args = parser.parse_args()
    if not args.data:
        print("Skipped cells.nz, which needs the folder of real data.")
    with tempfile.TemporaryDirectory() as name:
        findings = list(check_cells(Path(args.data), Path(name))) if args.data else []
        findings += check_networks(Path(name)) if args.torch else []
    for label, found in findings:
        print(f"FAIL {label}: {found}" if found else f"ok   {label}")
    sys.exit(any(found for _, found in findings))


if __name__ == "__main__":
    main()
