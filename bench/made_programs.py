"""Programs of any length, in each format, for growth.py and limits.py. Their input is x."""

from __future__ import annotations

import json
from collections.abc import Callable

CHAIN = ("relu", "tanh", "abs", "sin")


def repeat(first: str, step: str, ops: int, ops_in_step: int) -> str:
    steps = (step.format(i=i, last=i - 1) for i in range(1, ops // ops_in_step))
    return "\n".join([first, *steps, "y"])


def branches(ops: int) -> str:
    """Every value lives until the end."""
    made = (f"b{i} = x + {i}" for i in range(ops - 1))
    return "\n".join([*made, f"concat([{', '.join(f'b{i}' for i in range(ops - 1))}])"])


TEXTS: dict[str, Callable[[int], str]] = {
    "one chain": lambda ops: repeat("y = x", "y = tanh(y + x)", ops, 2),
    "layers": lambda ops: repeat("y = x", "y = tanh(y @ x + 1)", ops, 3),
    "sparse layers": lambda ops: repeat(
        "y = x; a = to_sparse_csr(x)", "y = softmax(masked_matmul(y, x, a) * 0.5) @ x", ops, 4
    ),
    "reductions": lambda ops: repeat("y = x", "y = y - mean(y, axis=1, keepdim=True)", ops, 2),
    "constants": lambda ops: repeat(
        "c = full([4], 1, dtype='float64')", "c = sin(c); y = x + c", ops, 2
    ),
    "repeats": lambda ops: repeat("y = x", "y = y + relu(x)", ops, 2),
    "branches": branches,
}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def pdmodel(ops: int) -> bytes:
    """translator/paddle.proto has the numbers of the fields."""
    matrix = field(2, field(1, 7) + field(3, field(1, field(1, 6) + field(2, 4) * 2)))
    names = ["x", *(f"tmp_{i}" for i in range(ops - 2))]

    def op(kind: str, source: str, target: str) -> bytes:
        slots = field(1, field(1, "X") + field(2, source))
        return field(4, slots + field(2, field(1, "Out") + field(2, target)) + field(3, kind))

    block = [field(3, field(1, name) + matrix) for name in names]
    block += [op(CHAIN[i % 4], names[i], names[i + 1]) for i in range(ops - 2)]
    return field(1, b"".join([op("feed", "feed", "x"), *block, op("fetch", names[-1], "fetch")]))


def paddle_json(ops: int) -> str:
    matrix = {"#": "0.t_dtensor", "D": [{"#": "0.t_f64"}, [4, 4], "NCHW", [], 0]}

    def op(kind: str, number: int, name: str = "") -> object:
        return {
            "#": f"1.{kind}",
            "A": [{"N": "name", "AT": {"#": "0.a_str", "D": name}}] if name else [],
            "I": [{"%": number - 1}] if number > 1 else [],
            "O": [{"%": number, "TT": matrix}],
        }

    block = [
        op("data", 1, "x"),
        *(op(CHAIN[i % 4], i) for i in range(2, ops)),
        op("fetch", ops, "y"),
    ]
    program = {"regions": [{"blocks": [{"ops": block}]}]}
    return json.dumps({"base_code": {"magic": "pir"}, "program": program}, separators=(",", ":"))
