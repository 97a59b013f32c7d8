"""What a receiver and a transmitter have in common: bounds, an engine, and saving."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from balun import _core
from balun._array import Array
from balun._engine import Engine, Path
from balun._info import Device
from balun._nvrtc import device_name
from balun.nr.config import Bounds, Slot, as_list, pack


def bounds_from(given: Bounds | Slot, changes: dict[str, Any]) -> Bounds:
    return given.replace(**changes) if isinstance(given, Bounds) else Bounds.of(given, **changes)


class Chain:
    bounds: Bounds
    engine: Engine

    _receives: ClassVar[bool]

    def _build(
        self, bounds: Bounds, text: bytes, weights: tuple[bytes, ...], device: str | Device | None
    ) -> None:
        name = device_name(device)
        self._adopt(_core.nr_create(self._receives, name, bounds.astuple(), text, weights))

    def _adopt(self, handle: object) -> None:
        bounds, engine = _core.nr_describe(handle, Engine, Array)
        self._handle = handle
        self.bounds = Bounds.from_tuple(bounds)
        self.engine = engine._complete(None)
        self.engine._adopt(dataclasses.replace(self.engine._signature, narrow=True))

    @classmethod
    def load(cls, path: Path, device: str | Device | None = None) -> Self:
        """Read what `save` wrote, which needs no JAX, and recompile it if `device` needs that.

        The file holds machine code: load only what you would trust as a library.
        """
        self = cls.__new__(cls)
        self._adopt(_core.nr_load(cls._receives, device_name(device), os.fsencode(path)))
        return self

    def save(self, path: Path) -> None:
        """Write one file, atomically, for `load`, the command line or the C library."""
        _core.nr_save(self._handle, os.fsencode(path))

    @property
    def device(self) -> Device:
        return self.engine.device

    def plan(self, configs: Slot) -> NDArray[np.int32]:
        """The input "plan" of `engine` for one slot. It combines nothing by HARQ."""
        return np.frombuffer(_core.nr_engine_plan(self._handle, pack(as_list(configs))), np.int32)

    def __repr__(self) -> str:
        return f"<balun.nr.{type(self).__name__} for {self.bounds} on {self.device.name}>"
