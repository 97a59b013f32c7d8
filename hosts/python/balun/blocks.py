"""Ready-made streams for the common jobs of a radio. None of them needs JAX.

Each takes the keywords `real`, for float32 samples rather than complex64; `device`; and `bound`,
about the most samples in one run of its engine. Frequencies are in cycles a sample.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from balun import _core
from balun._forks import lock_for
from balun._info import Device, dtype_named
from balun._nvrtc import device_name
from balun._stream import Stream, packed

__all__ = [
    "agc",
    "block",
    "delay",
    "fir",
    "iir",
    "moving_average",
    "quadrature_demodulator",
    "resampler",
    "rotator",
    "signal_source",
]


class Options(TypedDict, total=False):
    real: bool
    device: str | Device | None
    bound: int


# Blocks are fused unless samples would then have to wait for a longer step than this.
_LONGEST_FUSED_STEP = 16384


class _Blocks(Stream):
    """A row of blocks. It is compiled when it is first used, so `a | b | c` compiles once."""

    def __init__(self, dtype: str, blocks: tuple[Any, ...], device: str | None, bound: int) -> None:
        found, out_dtype, self._step = _core.Stream.check_blocks(dtype, blocks, device)
        self.device = Device(*found)
        self.in_dtype, self.out_dtype = dtype_named(dtype), dtype_named(out_dtype)
        self.in_shape = self.out_shape = ()
        self._blocks, self._bound = blocks, bound
        self._lock = lock_for(self)

    @cached_property
    def _handle(self) -> _core.Stream:  # type: ignore[override]
        dtype, device = self.in_dtype.name, self.device.name
        return _core.Stream.from_blocks(dtype, self._blocks, device, self._bound)

    def __or__(self, other: Stream) -> Stream:
        # One that has been used may have new settings, which only its handle knows.
        if (
            isinstance(other, _Blocks)
            and "_handle" not in vars(self) | vars(other)
            and (self.device, self.out_dtype) == (other.device, other.in_dtype)
        ):
            blocks, bound = self._blocks + other._blocks, max(self._bound, other._bound)
            with suppress(_core.Error):
                both = _Blocks(self.in_dtype.name, blocks, self.device.name, bound)
                if both._step <= _LONGEST_FUSED_STEP:
                    return both
        return super().__or__(other)


def block(
    kind: str,
    dtype: DTypeLike = np.complex64,
    /,
    *,
    device: str | Device | None = None,
    bound: int = 0,
    **settings: ArrayLike,
) -> Stream:
    """Any kind of block with one input, by its name and settings, for samples of `dtype`."""
    if bound < 0:
        raise _core.Error(f"the bound is {bound}: expected a positive one")
    return _Blocks(np.dtype(dtype).name, ((kind, packed(settings)),), device_name(device), bound)


def _block(kind: str, options: Options, **settings: Any) -> Stream:
    rest: dict[str, Any] = {**options}
    if unknown := rest.keys() - Options.__annotations__:
        raise TypeError(f"{kind}() got an unexpected keyword argument '{min(unknown)}'")
    return block(kind, np.float32 if rest.pop("real", False) else np.complex64, **rest, **settings)


def _taps(taps: ArrayLike) -> ArrayLike:
    if np.ndim(taps) != 1:
        raise _core.Error(f"expected taps along one axis, got the shape {np.shape(taps)}")
    return taps


def fir(taps: ArrayLike, decimation: int = 1, **options: Unpack[Options]) -> Stream:
    """`scipy.signal.lfilter(taps, 1, x)[::decimation]`."""
    return _block("fir", options, taps=_taps(taps), decimation=decimation)


def resampler(taps: ArrayLike, up: int, down: int, **options: Unpack[Options]) -> Stream:
    """`scipy.signal.upfirdn(taps, x, up, down)`, without the filter's tail."""
    return _block("resampler", options, taps=_taps(taps), up=up, down=down)


def moving_average(length: int, **options: Unpack[Options]) -> Stream:
    """The mean of the last `length` samples."""
    return _block("moving_average", options, length=length)


def delay(length: int, **options: Unpack[Options]) -> Stream:
    """`length` zeros, and then the input."""
    return _block("delay", options, length=length)


def rotator(frequency: float, phase: float = 0, **options: Unpack[Options]) -> Stream:
    """Multiplies sample i by exp(j (2 pi frequency i + phase))."""
    return _block("rotator", options, frequency=frequency, phase=phase)


def signal_source(
    frequency: float, phase: float = 0, amplitude: float = 1, **options: Unpack[Options]
) -> Stream:
    """A complex tone, or a real cosine. `push_zeros(n)` gives its next n samples."""
    settings: dict[str, Any] = {"frequency": frequency, "phase": phase, "amplitude": amplitude}
    return block("signal_source", np.uint8, **settings, **options)


def quadrature_demodulator(gain: float = 1, **options: Unpack[Options]) -> Stream:
    """`gain` times the angle from each complex sample to the next."""
    return _block("quadrature_demodulator", options, gain=gain)


def iir(sections: ArrayLike, **options: Unpack[Options]) -> Stream:
    """`scipy.signal.sosfilt(sections, x)`."""
    array = np.atleast_2d(sections)
    if array.shape[1:] != (6,) or np.iscomplexobj(array):
        raise _core.Error(f"expected real sections [n, 6], got {array.dtype}{list(array.shape)}")
    return _block("iir", options, sections=array)


def agc(
    rate: float = 1e-4,
    reference: float = 1,
    gain: float = 1,
    max_gain: float = 65536,
    **options: Unpack[Options],
) -> Stream:
    """y = gain x, and after each sample gain = min(gain + rate (reference - |y|), max_gain)."""
    return _block("agc", options, rate=rate, reference=reference, gain=gain, max_gain=max_gain)
