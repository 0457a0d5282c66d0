"""Gives `nz` input past each limit, with 1 GB of address space, and times the refusal."""

from __future__ import annotations

import gzip
import io
import os
import struct
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np

from growth import cost_of
from made_programs import TEXTS, field, paddle_json, pdmodel

CAP = ("prlimit", "--as=1000000000")
BANNER = "%%MatrixMarket matrix coordinate real general\n"

# The limit, the file's name, its start, and its size if zeros follow that.
Case = tuple[str, str, str | bytes, int]


def npy(shape: tuple[int, ...], padding: int = 0) -> bytes:
    header = repr({"descr": "<f8", "fortran_order": False, "shape": shape}) + " " * padding
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode()


def safetensors(header: str) -> bytes:
    return struct.pack("<Q", len(header)) + header.encode()


def swollen_npz(megabytes: int) -> bytes:
    out = io.BytesIO()
    np.savez(out, format=b"csr", shape=[1, 1], indptr=[0, 0], indices=[0])
    with (
        zipfile.ZipFile(out, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("data.npy", "w") as member,
    ):
        member.write(npy((megabytes * 125_000,)))
        for _ in range(megabytes):
            member.write(bytes(1_000_000))
    return out.getvalue()


def programs() -> Iterator[Case]:
    yield "ops", "a.nz", TEXTS["layers"](260_000), 0
    yield "ops", "a.pdmodel", pdmodel(260_000), 0
    yield "ops", "a.json", paddle_json(260_000), 0
    yield "terms", "a.nz", "concat([" + "x," * 2_000_001 + "])", 0
    yield "operands", "a.nz", "all = [" + "x," * 10_000 + "]\n" + "y = concat(all)\n" * 201, 0
    yield "nesting", "a.nz", "(" * 1_000_000, 0
    yield "nesting", "a.json", "[" * 1_000_000, 0
    yield "inputs", "a.nz", "+".join(f"x{i}" for i in range(5000)), 0
    yield "name", "a.nz", "x" * 60_000_000, 0
    yield "size", "a.nz", "", 64_000_001
    yield "size", "a.pdmodel", "", 256_000_001
    yield "values", "a.json", "[" + "1234567890," * 8_000_001, 0
    yield "unpacked size", "a.pdmodel", field(1, field(4, field(4, "") * 1000) * 10_000), 0


def tensors() -> Iterator[Case]:
    yield "rank", "a.npy", npy((1,) * 9) + bytes(8), 0
    yield "rank", "a.tns", "1 " * 10, 0
    yield "header", "a.npy", npy((0,), 1_000_000), 0
    yield "header", "a.safetensors", struct.pack("<Q", 100_000_001), 100_000_009
    yield "values", "a.safetensors", safetensors("[" + "{}," * 8_000_001), 0
    yield "overflow", "a.npy", npy((2**32, 2**32)), 0
    yield "overflow", "a.mtx", f"{BANNER}{2**63} 1 0\n", 0
    yield "file's size", "a.mtx", f"{BANNER}9 9 {10**12}\n", 0
    yield "file's size", "a.smtx", f"{10**12}, 1, {10**12}\n0 1\n0\n", 0
    yield "memory", "a.npy", npy((10**9,)), len(npy((10**9,))) + 8 * 10**9
    yield "memory", "a.npz", swollen_npz(1100), 0
    yield "line", "a.csv", "1" * 20_000_000, 0
    blank = gzip.compress(b"\n" * 10_000_000)
    yield (
        "decompressed size",
        "a.mtx.gz",
        gzip.compress(f"{BANNER}1 1 1\n".encode()) + blank * 1000,
        0,
    )


def main() -> None:
    print("| Limit | File | Seconds | MB | Message |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for cases, command in ((programs(), ["run"]), (tensors(), ["eval", "x"])):
            for limit, path, start, size in cases:
                Path(path).write_bytes(start.encode() if isinstance(start, str) else start)
                if size:
                    os.truncate(path, size)
                cost = cost_of([*command, path if command == ["run"] else f"x={path}"], CAP)
                print(f"| {limit} | {path} | {cost.seconds:.2f} | {cost.megabytes:.0f} |", end=" ")
                print(cost.message[-110:], "|")
                assert cost.status == 1
                os.remove(path)


if __name__ == "__main__":
    main()
