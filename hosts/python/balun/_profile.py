"""Where an engine's time goes. The C library measures it and writes the reports."""

import json
import os
from dataclasses import dataclass

from balun import _core


@dataclass(frozen=True)
class KernelProfile:
    """One run of a kernel. A custom op has no floor, nor has a run at sizes below their bounds."""

    name: str
    runs: int
    us: float
    lines: tuple[str, ...]
    floor_us: float | None = None
    bytes: int | None = None
    operations: int | None = None
    bound: str | None = None  # "memory" or "compute"


class Profile:
    """Made by `Engine.profile`. It prints as a table."""

    def __init__(self, table: str, report: str, handle: object) -> None:
        fields = json.loads(report)
        self.device_us: float = fields["device_us"]
        self.call_us: float = fields["call_us"]
        self.kernels = tuple(
            KernelProfile(**kernel | {"lines": tuple(kernel["lines"])})
            for kernel in fields["kernels"]
        )
        self.json = report
        self._table = table
        self._handle = handle

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a trace for Perfetto, atomically."""
        _core.save_trace(self._handle, os.fsencode(path))

    def __repr__(self) -> str:
        return self._table.rstrip()
