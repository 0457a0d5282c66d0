"""Programs fused and unfused, beside the time to stream their inputs and outputs once.

Dense ones also run under torch.compile, and attention beside fused_attention.
"""

from __future__ import annotations

import argparse
import ctypes as c
import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from arrays import Array, Sparse, aligned
from fusion_cases import Case, Inputs, all_cases
from library import BUILD, Program, Tensor, call, check, csr, lib, release, value_of, wrap
from timing import Side, race

ROUNDS = 5
LINE = 64
OBSERVER = c.CFUNCTYPE(None, c.POINTER(c.c_char_p), c.c_void_p)
lib.nz_program_input.restype = c.POINTER(c.c_char_p)


def tensors_of(inputs: Inputs) -> dict[str, Tensor]:
    """Matrices on one array of indices get one pattern."""
    tensors, patterns = {}, dict[int, Tensor]()
    for name, x in inputs.items():
        if isinstance(x, np.ndarray):
            tensors[name] = wrap(x)
        elif id(x.indices) in patterns:
            tensors[name] = call(lib.nz_with_values, patterns[id(x.indices)], wrap(x.data))
        else:
            tensors[name] = patterns[id(x.indices)] = csr(x)
    return tensors


class Run:
    """A run to repeat. Each releases the last result, as a C caller's loop does."""

    def __init__(self, text: str, fuse: bool, case: Case, tensors: dict[str, Tensor]) -> None:
        with tempfile.NamedTemporaryFile("w", suffix=".nz") as file:
            print(text, file=file, flush=True)
            self.program = Program(Path(file.name), fuse)
        for name in case.weights:
            self.program.bind(name, tensors[name])
        count = lib.nz_program_input_count(self.program.handle)
        names = [lib.nz_program_input(self.program.handle, i)[0].decode() for i in range(count)]
        self.inputs = [tensors[name] for name in names]
        self.out = c.c_void_p()
        handles = (c.c_void_p * count)(*(x.handle for x in self.inputs))
        self.arguments = self.program.handle, handles, count, c.byref(self.out), 1

    def __del__(self) -> None:
        release(self.out)

    def __call__(self) -> c.c_void_p:
        release(self.out)
        if status := lib.nz_program_run(*self.arguments):
            check(status)
        return self.out

    def steps(self) -> list[str]:
        names: list[str] = []
        observer = OBSERVER(lambda step, _: names.append(step[0].decode()))
        release(self.out)
        check(lib.nz_program_observe(*self.arguments, observer, None))
        return names


def stored_values(handle: c.c_void_p) -> Array:
    value = value_of(handle)
    return value.values if isinstance(value, Sparse) else value


@functools.cache
def stream_function() -> Any:
    source, library = Path(__file__).with_name("stream.c"), BUILD / "stream.so"
    flags = ["-O2", "-march=native", "-fopenmp", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return c.PyDLL(str(library)).stream


def streams(case: Case, inputs: Inputs, result: Array) -> dict[str, Callable[[], object]]:
    """Which way of streaming is quickest depends on the size and the machine."""
    arrays = [x if isinstance(x, np.ndarray) else x.data for x in inputs.values()]
    if case.reads_indices:
        arrays += {id(x.indices): x.indices for x in inputs.values() if hasattr(x, "nnz")}.values()
    arrays = [aligned(x) if x.ctypes.data % LINE else x for x in arrays] + [aligned(result)]
    table = (c.c_int64 * (2 * len(arrays)))()
    table[:] = [field for x in arrays for field in (x.ctypes.data, x.nbytes // LINE)]
    vars(table)["arrays"] = arrays
    return {
        f"stream {width} {past_cache}": functools.partial(
            stream_function(), table, len(arrays), width, past_cache
        )
        for width in (8, 128)
        for past_cache in (0, 1)
    }


def compiled(function: Callable[..., Any], inputs: Inputs) -> Callable[[], object]:
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(BUILD / "inductor"))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    import torch

    torch.compiler.reset()
    tensors = [torch.from_numpy(x) for x in inputs.values()]
    return functools.partial(torch.compile(function, dynamic=False), *tensors)


def side(run: Callable[[], object], answer: Callable[..., Array]) -> Side:
    return Side(lambda: run, answer)


def compare(case: Case, with_torch: bool, rounds: int, show_steps: bool) -> None:
    inputs = case.make()
    tensors = tensors_of(inputs)
    fused, unfused = (Run(case.text, fuse, case, tensors) for fuse in (True, False))
    wanted = stored_values(unfused())
    sides = {"fused": side(fused, stored_values), "unfused": side(unfused, stored_values)}
    if case.rival:
        sides["peer"] = side(Run(case.rival, True, case, tensors), stored_values)
    if case.torch and with_torch:
        sides["peer"] = side(compiled(case.torch, inputs), np.asarray)
    for name, run in streams(case, inputs, wanted).items():
        sides[name] = Side(functools.partial(lambda run: run, run), np.asarray, must_agree=False)
    ms = {name: times.steady_ms for name, times in race(sides, wanted, rounds).items()}
    stream = min(ms[name] for name in ms if name.startswith("stream"))
    steps = fused.steps()
    columns = [ms["unfused"], stream, *([ms["peer"]] if "peer" in ms else [])]
    print(
        f"{case.name:24} {len(steps):3}/{len(unfused.steps()):<3} {ms['fused']:9.4f}",
        *(f"{other:9.4f} {other / ms['fused']:6.2f}" for other in columns),
        flush=True,
    )
    if show_steps:
        print("   ", *steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("only", nargs="*", help="regular expressions for whole names of cases")
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    parser.add_argument("--no-torch", action="store_true", help="leave out torch.compile")
    parser.add_argument("--steps", action="store_true", help="print the steps of each fused run")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    args = parser.parse_intermixed_args()
    cases = all_cases(args.data)
    for pattern in args.only:
        if not any(re.fullmatch(pattern, case.name) for case in cases):
            parser.error(f"no case matches '{pattern}'; --list gives their names")
    cases = [x for x in cases if any(re.fullmatch(p, x.name) for p in args.only or [".*"])]
    if args.list:
        print(*(case.name for case in cases), sep="\n")
        return
    print("\nFusion. Steps are fused/unfused, and a ratio is that time over the fused one.")
    print("The peer is torch.compile, or for attention, fused_attention.")
    others = (f"{name:>9}  ratio" for name in ("unfused", "stream", "peer"))
    print(f"{'(ms)':24} {'steps':^7} {'fused':>9}", *others)
    for case in cases:
        compare(case, not args.no_torch, args.rounds, args.steps)


if __name__ == "__main__":
    main()
