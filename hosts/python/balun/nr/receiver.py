"""Receivers: from resource grids to transport blocks, with HARQ and several slots in flight."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from balun import _core
from balun._core import Error
from balun._engine import Path
from balun._forks import lock_for
from balun._info import Device, dtype_named
from balun.nr import _modules
from balun.nr._chain import Chain, bounds_from
from balun.nr.config import Bounds, Slot, as_list, pack
from balun.nr.results import Reception

if TYPE_CHECKING:
    from balun.nr.inner import Steps

_MOST_IN_FLIGHT = 16  # after that, submitting waits for the oldest slot
_GRID, _ERASED, _WEIGHTS = 0, 2, 3  # among the engine's inputs
_ALL = -1


class HarqStatistics(NamedTuple):
    held: int  # processes that have soft bits now
    combined: int  # retransmissions that were added to earlier ones
    missed: int  # retransmissions that found none of their block, and were decoded alone
    evicted: int  # processes that lost their soft bits, or got no buffer, for want of room


class Pending:
    """A slot that has been submitted."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._outcome: list[Reception | Error] = []  # shared with the receiver, which fills it

    def done(self) -> bool:
        """Whether `wait` would return at once."""
        with self._receiver._lock:
            while not self._outcome and _core.nr_done(self._receiver._running[0][0]):
                self._receiver._collect_oldest()
        return bool(self._outcome)

    def wait(self) -> Reception:
        with self._receiver._lock:
            while not self._outcome:
                self._receiver._collect_oldest()
        if isinstance(self._outcome[0], Error):
            raise self._outcome[0]
        return self._outcome[0]


class Receiver(Chain):
    """A PUSCH and PDSCH receiver for any slot within its bounds.

    Give it `Bounds`, or configurations to take the tightest from, with `antennas=`; keywords change
    single bounds. `steps` replaces functions of the inner receiver, and may carry weights.
    """

    _receives = True

    def __init__(
        self,
        bounds: Bounds | Slot,
        *,
        steps: Steps | None = None,
        device: str | Device | None = None,
        **changes: Any,
    ) -> None:
        bounds = bounds_from(bounds, changes)
        if steps is None:
            self._build(bounds, _modules.inner("receiver", bounds), (), device)
        else:
            tracing = _modules.tracing()
            self._build(bounds, tracing.receiver(bounds, steps), tracing.weights(steps), device)

    def _adopt(self, handle: object) -> None:
        super()._adopt(handle)
        self._lock = lock_for(self)
        self._idle: list[object] = []
        self._running: deque[tuple[object, list[Reception | Error]]] = deque()

    def __call__(self, configs: Slot, grid: Any, erased: Any = None) -> Reception:
        """Decodes one slot.

        `grid` is [cell, antenna, 14, subcarrier], on the host or the device. `erased` is bool
        [cell, 14, PRB], true where samples were lost. With one cell, both may lack its axis.
        """
        return self.submit(configs, grid, erased).wait()

    def submit(self, configs: Slot, grid: Any, erased: Any = None) -> Pending:
        """Starts a slot, after those submitted before. Leave its arrays alone until it is done."""
        packed, pending = pack(as_list(configs)), Pending(self)
        grid, erased = (
            self._fit_grid(grid),
            erased if erased is None else self._fit(_ERASED, erased),
        )

        with self._lock:
            if len(self._running) == _MOST_IN_FLIGHT:
                self._collect_oldest()
            if not self._idle:
                self._idle.append(_core.nr_slot(self._handle))

            # Listed first, so that a slot which Ctrl-C cuts short is still collected.
            self._running.append((self._idle.pop(), pending._outcome))
            try:
                _core.nr_start(self._running[-1][0], self.engine, packed, grid, erased)
            except Exception:
                self._idle.append(self._running.pop()[0])
                raise
        return pending

    def _collect_oldest(self) -> None:
        slot, outcome = self._running[0]
        try:
            outcome.append(Reception(*_core.nr_wait(slot)))
        except Error as error:
            outcome.append(error)
        self._idle.append(self._running.popleft()[0])

    def _fit(self, port: int, array: Any) -> Any:
        lacks_cell = np.ndim(array) == len(self.engine.inputs[port].shape) - 1
        return array[None] if lacks_cell and self.bounds.cells == 1 else array

    def _fit_grid(self, grid: Any) -> Any:
        if isinstance(grid, np.ndarray) and grid.dtype.kind == "c":
            grid = np.ascontiguousarray(grid, np.complex64)
            if self.bounds.float16:
                with np.errstate(over="ignore"):
                    grid = grid[..., None].view(np.float32).astype(np.float16)
        return self._fit(_GRID, grid)

    def inputs(self, configs: Slot, grid: Any, erased: Any = None) -> tuple[Any, ...]:
        """The arguments of `engine` for one slot, as in `engine.profile(*inputs)`."""
        if erased is None:
            erased = np.zeros(self.engine.inputs[_ERASED].shape, np.bool_)
        return self._fit_grid(grid), self.plan(configs), self._fit(_ERASED, erased), *self.weights

    def save(self, path: Path) -> None:
        """Write one file with the present weights, for `load`, the command line or C."""
        with self._lock:
            super().save(path)

    @property
    def weights(self) -> list[NDArray[Any]]:
        """As `Steps.weights` lists them. Setting them affects the slots submitted afterwards."""
        with self._lock:
            contents = _core.nr_weights(self._handle)
        pairs = zip(self.engine.inputs[_WEIGHTS:], contents, strict=True)
        return [np.frombuffer(data, dtype_named(p.dtype)).reshape(p.shape) for p, data in pairs]

    @weights.setter
    def weights(self, weights: Sequence[Any]) -> None:
        expected = len(self.engine.inputs) - _WEIGHTS
        if len(weights) != expected:
            raise Error(f"got {len(weights)} arrays of weights, but the receiver has {expected}")
        arrays = [self.engine._convert(i, array) for i, array in enumerate(weights, _WEIGHTS)]
        with self._lock:
            _core.nr_set_weights(self._handle, tuple(array.tobytes() for array in arrays))

    def forget(self, n_rnti: int = _ALL, cell: int = _ALL) -> None:
        """Drop the soft bits that HARQ holds: all of them, or those of one UE or cell."""
        with self._lock:
            _core.nr_forget(self._handle, cell, n_rnti)

    @property
    def harq(self) -> HarqStatistics:
        with self._lock:
            return HarqStatistics(*_core.nr_statistics(self._handle))


@functools.lru_cache(maxsize=8)
def _receiver_for(bounds: Bounds, device: str | Device | None) -> Receiver:
    return Receiver(bounds, device=device)


def receive(
    configs: Slot, grid: Any, erased: Any = None, *, device: str | Device | None = None
) -> Reception:
    """Decodes one slot by itself, with no HARQ. `grid` is [antenna, 14, subcarrier].

    It has a first axis of cells if there are several. float16 has a last one of two.
    """
    configs = [
        config if config.harq.process is None else config.replace(process=None)
        for config in as_list(configs)
    ]
    bounds = Bounds.of(configs)
    float16 = str(getattr(grid, "dtype", "")).endswith("float16")
    shape = tuple(np.shape(grid))[: -1 if float16 else None]
    if len(shape) not in (3, 4) or shape[-2:] != (14, 12 * bounds.n_prb):
        expected = f"[antenna, 14, {12 * bounds.n_prb}]"
        raise Error(f"grid: expected {expected} for this configuration, got {list(np.shape(grid))}")

    bounds = bounds.replace(
        cells=shape[0] if len(shape) == 4 else 1,
        antennas=shape[-3],
        bits_per_symbol=8,  # so that one engine serves every MCS
        float16=float16,
    )
    return _receiver_for(bounds, device)(configs, grid, erased)
