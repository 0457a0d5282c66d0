"""Every op beside its fastest peer, with the answers compared.

NZ_BUILD names the build folder whose library is timed.
"""

from __future__ import annotations

import argparse
import itertools
import math
import statistics
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import cases
from arrays import HALVES, Sparse, Value, describe
from cases.draw import SIZES, Draw
from cases.table import Case, Job, Way, answers, disagreement
from library import OpCall, op_names
from paddle_defects import defect_in
from peers import PADDLE, PEERS, lacks_kernel
from timing import time_once, time_round

ROUNDS = 5
ROUND_SECONDS = 0.004
# Long float32 sums in a peer lose this many roundings.
ROUNDINGS = 1000
# A peer that is this many times slower than another after one round is not timed further.
OUTPACED = 3
WORST_LINES = 25
HEADING = (
    f"{'op':17} {'form':22} {'size':5} {'peer':7} {'peer µs':>9} {'nzrt µs':>9} {'ratio':>6}"
    f" {'first µs':>9} {'ratio':>6}  inputs (shape:entries)"
)


@dataclass
class Line:
    family: str
    text: str
    steady: float  # the fastest peer's time over ours
    first: float  # the same on a new pattern, beside peers with no plan


def start_peers(
    g: Draw, job: Job, ours: list[Value], wanted: list[str]
) -> list[tuple[Way, Callable[[], Any]]]:
    """The calls of those peers that can do the job, once each has given our answer."""
    started = []
    for way in job.usable(g, wanted):
        widened = way.peer.widens_halves and g.dtype in HALVES
        if not way.timed or widened or (way.peer is PADDLE and defect_in(g)):
            continue
        try:
            run = job.start(way)
            theirs = answers(way, run())
        except (RuntimeError, TypeError, ValueError) as error:
            if lacks_kernel(error):
                continue
            raise
        if way.checked and (found := disagreement(g, way, ours, theirs, ROUNDINGS)):
            raise RuntimeError(f"differs from {way.peer.name}: {found}")
        started.append((way, run))
    return started


def race(
    ours: OpCall, sparse: bool, peers: list[tuple[Way, Callable[[], Any]]]
) -> tuple[float, float, list[float]]:
    """Our steady time and that on a new pattern, and each peer's: medians of interleaved rounds."""
    steady, first = [], []
    theirs = [[time_once(run)] for _, run in peers]
    plain = [times[0] for times, (way, _) in zip(theirs, peers, strict=True) if not way.planned]
    limit = OUTPACED * min(plain, default=math.inf) + 1
    for _ in range(ROUNDS):
        steady.append(time_round(ours.run, ROUND_SECONDS))
        if sparse:
            first.append(time_round(ours.run, ROUND_SECONDS, ours.renew))
        for times, (_, run) in zip(theirs, peers, strict=True):
            if times[0] <= limit:
                times.append(time_round(run, ROUND_SECONDS))
    medians = [statistics.median(times[1:] or times) for times in theirs]
    return statistics.median(steady), statistics.median(first or steady), medians


def measure(case: Case, size: str, args: argparse.Namespace) -> Line | None:
    g = Draw(case.op, case.form, size, args.dtype or case.dtypes[0], "int32", args.seed)
    job = case.make(g)
    ours = OpCall(case.op, job.inputs, job.attrs, job.results)
    ours.run()
    peers = start_peers(g, job, ours.values(), args.peers)
    sparse = any(isinstance(x, Sparse) for x in job.inputs)
    steady, first, theirs = race(ours, sparse, peers)
    timed = sorted(
        zip(
            theirs,
            (way.peer.name for way, _ in peers),
            (way.planned for way, _ in peers),
            strict=True,
        )
    )
    best, name, _ = timed[0] if timed else (math.nan, "none", False)
    plain = next((ms for ms, _, planned in timed if not planned), best)
    text = (
        f"{case.op:17} {case.form:22} {size:5} {name:7} {1e3 * best:9.1f} {1e3 * steady:9.1f}"
        f" {best / steady:6.2f} "
        + (f"{1e3 * first:9.1f} {plain / first:6.2f}" if sparse else " " * 16)
        + f"  {' '.join(map(describe, job.inputs[:4]))}"
    )
    if args.verbose:
        text += "\n    " + ", ".join(
            f"{name}{'*' * planned} {1e3 * ms:.1f}" for ms, name, planned in timed
        )
    print(text, flush=True)
    return Line(case.family, text, best / steady, plain / first) if timed else None


def summarise(lines: list[Line]) -> None:
    print(f"\n{'geometric means':17} {'lines':>5} {'steady':>7} {'first':>7} {'behind':>7}")
    for family in [*cases.FAMILIES, "all"]:
        if chosen := [line for line in lines if family in (line.family, "all")]:
            steady = statistics.geometric_mean(line.steady for line in chosen)
            first = statistics.geometric_mean(line.first for line in chosen)
            behind = sum(min(line.steady, line.first) < 1 for line in chosen)
            print(f"{family:17} {len(chosen):5} {steady:7.2f} {first:7.2f} {behind:7}")
    if len(lines) > 2 * WORST_LINES:
        print(f"\nThe worst lines\n{HEADING}")
        for line in sorted(lines, key=lambda line: min(line.steady, line.first))[:WORST_LINES]:
            print(line.text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"ops, or families: {' '.join(cases.FAMILIES)}")
    parser.add_argument("--form", default="", help="a pattern for forms, such as '^csr'")
    parser.add_argument("--size", choices=SIZES, action="append", help="default: small and large")
    parser.add_argument("--dtype", help="default: float32, or the op's own kind")
    parser.add_argument("--peers", choices=PEERS, nargs="+", default=list(PEERS))
    parser.add_argument("--seed", type=int, default=0, help="for other sizes and values")
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="list every peer; * has a plan"
    )
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    chosen = cases.choose(op_names(), args.names, args.form)
    chosen = [case for case in chosen if case.timed and args.dtype in (None, *case.dtypes)]
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    print(
        "A ratio is the fastest peer's time over nzrt's. A first call is on a new pattern, and is"
    )
    print(f"compared with the fastest peer that has no plan either.\n{HEADING}")
    lines, failed = [], False
    for case, size in itertools.product(chosen, args.size or ("small", "large")):
        try:
            lines.append(measure(case, size, args))
        except RuntimeError as error:
            print(f"{case.op:17} {case.form:22} {size:5} FAILED: {error}", flush=True)
            failed = True
    summarise([line for line in lines if line])
    sys.exit(failed)


if __name__ == "__main__":
    main()
