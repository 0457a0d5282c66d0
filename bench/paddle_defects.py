"""Where the CPU kernels of Paddle 2.6.2 are wrong. Other peers check those cases."""

from __future__ import annotations

import re
from dataclasses import dataclass

from arrays import ALL, HALVES
from cases.draw import Draw


@dataclass(frozen=True)
class Defect:
    ops: str
    form: str  # a pattern
    what: str
    dtypes: tuple[str, ...] = ALL
    index_dtypes: tuple[str, ...] = ("int32", "int64")

    def covers(self, g: Draw) -> bool:
        types = g.dtype in self.dtypes and g.index_dtype in self.index_dtypes
        return types and g.op in self.ops.split() and bool(re.search(self.form, " ".join(g.form)))


NARROW = ("int32",)
DEFECTS = [
    Defect("exp", "dense", "complex128 has only the precision of complex64", ("complex128",)),
    Defect("sum", "dense", "halves are added up in their own precision", HALVES),
    Defect("sum", "", "int8 and int16 are not widened, so they wrap", ("int8", "int16")),
    Defect("sum", "csr batched last", "a 3-D CSR is read out of bounds"),
    Defect("sum", "csr", "a CSR with int32 indices is refused", index_dtypes=NARROW),
    Defect(
        "sum",
        "(csr|coo|coo batched|coo heads) (first|second|last)",
        "along a sparse axis, bool and int32 give an int64 tensor that holds int32 values",
        ("bool", "int32"),
    ),
    Defect("transpose", "csr|coo", "int32 indices are refused", index_dtypes=NARROW),
]
