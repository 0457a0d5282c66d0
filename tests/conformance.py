"""Exports networks from real Paddle, and compares nzrt's answers with Paddle's own.

Run it under Paddle 2.6 and then under Paddle 3 with one --twins folder. The second run then checks
that each .json program gives the same bits as the .pdmodel of the same network.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn, sparse

import export
import lidar
from library import Program, nz
from timing import TOLERANCE, relative_error

SWAPS_PER_LAYER = 6
results = []


def report(passed, text):
    results.append(passed)
    print(f"{'ok  ' if passed else 'FAIL'} {text}", flush=True)


def compare(name, model, inputs, wanted):
    """Through the C API, through nz, unfused, and after translation to program text."""
    folder = model.parent
    errors = {"C API": relative_error(Program(model)(*inputs).numpy(), wanted)}
    bindings = lidar.save_inputs(folder, *inputs)
    text = folder / "translated.nz"
    Program(model).save(text)
    for way, words in {"nz run": [model], "unfused": [model, "--no-fuse"], ".nz": [text]}.items():
        nz("run", *words, *bindings, "-o", folder / "out.npy")
        errors[way] = relative_error(np.load(folder / "out.npy"), wanted)
    listed = ", ".join(f"{way} {error:.1e}" for way, error in errors.items())
    report(
        all(e <= TOLERANCE for e in errors.values()), f"{name}, {len(inputs[1])} sites: {listed}"
    )


def swapped_weights(net, stored, rng):
    """The weights file with two kernel offsets of one layer swapped, several times per layer."""
    for weight in (w.numpy() for w in net.parameters() if w.ndim == 5):
        taps = weight.reshape(-1, *weight.shape[3:])
        assert stored.count(taps.tobytes()) == 1
        pairs = rng.permutation(list(itertools.combinations(range(len(taps)), 2)))
        for pair in pairs[:SWAPS_PER_LAYER]:
            changed = taps.copy()
            changed[pair] = taps[pair[::-1]]
            yield stored.replace(taps.tobytes(), changed.tobytes())


def check_sensitivity(name, net, model, inputs, wanted):
    params = model.with_suffix(".pdiparams")
    stored, errors = params.read_bytes(), []
    for contents in swapped_weights(net, stored, np.random.default_rng(0)):
        params.write_bytes(contents)
        errors.append(relative_error(Program(model)(*inputs).numpy(), wanted))
    params.write_bytes(stored)
    text = (
        f"{name}: {len(errors)} swaps of two kernel offsets give errors from {min(errors):.1e} up"
    )
    report(min(errors) > TOLERANCE, text)


def check_twin(name, model, inputs):
    twin = model.parent.with_name("pdmodel") / f"{model.stem}.pdmodel"
    same = np.array_equal(Program(model)(*inputs).numpy(), Program(twin)(*inputs).numpy())
    report(same, f"{name}: {model.name} and {twin.name} give the same bits")


def check_backbone(kind, scan, inputs, folder):
    name = {"plain": "SparseNet3D", "residual": "SparseResNet3D"}[kind] + " on " + scan.name
    net = export.build(kind, export.FULL_WIDTHS[kind], scan.grid, scan.columns)
    # Paddle is right only on sorted sites once layers share a key. nzrt gets them shuffled.
    order = np.lexsort(inputs[1].T[::-1])
    wanted = export.run(net, *(x[order] for x in inputs))
    model = export.export(net, folder / f"{kind}_{scan.name}")
    compare(name, model, inputs, wanted)
    if export.PADDLE_3:
        check_twin(name, model, inputs)
    else:
        check_sensitivity(name, net, model, inputs, wanted)


class Flat(nn.Layer):
    """What the backbones lack: 2-D layers, a batch, dilation, and a COO rebuilt from its parts."""

    input_shape = (3, 40, 50, 6)

    def __init__(self):
        super().__init__()
        self.first = export.with_norm(sparse.nn.SubmConv2D(6, 20, (3, 5)))
        self.second = sparse.nn.Conv2D(20, 7, 3, stride=(2, 1), padding=(1, 2), dilation=(1, 2))

    def forward(self, features, sites):
        sites = paddle.transpose(sites, [1, 0])
        x = self.first(sparse.sparse_coo_tensor(sites, features, self.input_shape))
        doubled = sparse.sparse_coo_tensor(x.indices(), x.values() + x.values(), x.shape)
        return self.second(doubled).to_dense()


def check_flat(folder):
    rng, net = np.random.default_rng(0), Flat()
    export.seed_weights(net, 2)
    net.eval()
    cells = np.sort(rng.choice(np.prod(net.input_shape[:3]), 900, replace=False))
    sites = np.stack(np.unravel_index(cells, net.input_shape[:3]), 1).astype(np.int32)
    inputs = rng.normal(size=(len(sites), 6)).astype(np.float32), sites
    compare("2-D network", export.export(net, folder / "flat"), inputs, export.run(net, *inputs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--twins", type=Path, required=True, help="where the exports are kept")
    parser.add_argument(
        "--sites", type=int, default=3000, help="Paddle's time is quadratic in this"
    )
    args = parser.parse_args()
    folder = args.twins / ("json" if export.PADDLE_3 else "pdmodel")
    folder.mkdir(parents=True, exist_ok=True)
    for scan in (lidar.SCANS[0], lidar.SCANS[2]):
        inputs = lidar.crop(*scan.voxelize(args.data), args.sites)
        for kind in export.FULL_WIDTHS:
            check_backbone(kind, scan, inputs, folder)
    check_flat(folder)
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
