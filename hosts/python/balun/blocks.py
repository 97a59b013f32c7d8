"""Ready-made streams for the common jobs of a radio. None of them needs JAX.

Each takes the keywords `real`, for float32 samples rather than complex64; `device`; and `bound`,
about the most samples in one run of its engine. Frequencies are in cycles a sample.
"""

from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from balun import _core
from balun._info import Device
from balun._stream import Stream, device_name

__all__ = [
    "agc",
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


def _block(
    name: str,
    counts: tuple[int, ...] = (),
    numbers: tuple[float, ...] = (),
    array: bytes = b"",
    /,
    *,
    real: bool = False,
    device: str | Device | None = None,
    bound: int = 0,
) -> Stream:
    counts, numbers = (*counts, 0, 0)[:2], (*numbers, 0, 0, 0, 0)[:4]
    return Stream(
        _core.Stream.block(name, device_name(device), real, bound, counts, numbers, array)
    )


def _taps(taps: ArrayLike) -> NDArray[Any]:
    array = np.asarray(taps, np.complex64 if np.iscomplexobj(taps) else np.float32)
    if array.ndim != 1:
        raise _core.Error(f"expected taps along one axis, got the shape {array.shape}")
    return array


def fir(taps: ArrayLike, decimation: int = 1, **options: Unpack[Options]) -> Stream:
    """`scipy.signal.lfilter(taps, 1, x)[::decimation]`."""
    array = _taps(taps)
    return _block("fir", (np.iscomplexobj(array), decimation), (), array.tobytes(), **options)


def resampler(taps: ArrayLike, up: int, down: int, **options: Unpack[Options]) -> Stream:
    """`scipy.signal.upfirdn(taps, x, up, down)` for real taps, without the filter's tail."""
    if np.iscomplexobj(taps):
        raise _core.Error("a resampler's taps must be real")
    return _block("resampler", (up, down), (), _taps(taps).tobytes(), **options)


def moving_average(length: int, **options: Unpack[Options]) -> Stream:
    """The mean of the last `length` samples."""
    return _block("moving_average", (length,), **options)


def delay(length: int, **options: Unpack[Options]) -> Stream:
    """`length` zeros, and then the input."""
    return _block("delay", (length,), **options)


def rotator(frequency: float, phase: float = 0, **options: Unpack[Options]) -> Stream:
    """Multiplies sample i by exp(j (2 pi frequency i + phase))."""
    return _block("rotator", (), (frequency, phase), **options)


def signal_source(
    frequency: float, phase: float = 0, amplitude: float = 1, **options: Unpack[Options]
) -> Stream:
    """A complex tone, or a real cosine. `push_zeros(n)` gives its next n samples."""
    return _block("signal_source", (), (frequency, phase, amplitude), **options)


def quadrature_demodulator(gain: float = 1, **options: Unpack[Options]) -> Stream:
    """`gain` times the angle from each complex sample to the next."""
    return _block("quadrature_demodulator", (), (gain,), **options)


def iir(sections: ArrayLike, **options: Unpack[Options]) -> Stream:
    """`scipy.signal.sosfilt(sections, x)`, in single precision."""
    array = np.atleast_2d(sections)
    if array.shape[1:] != (6,) or np.iscomplexobj(array):
        raise _core.Error(f"expected real sections [n, 6], got {array.dtype}{list(array.shape)}")
    return _block("iir", (), (), array.astype(np.float64).tobytes(), **options)


def agc(
    rate: float = 1e-4,
    reference: float = 1,
    gain: float = 1,
    max_gain: float = 65536,
    **options: Unpack[Options],
) -> Stream:
    """y = gain x, and after each sample gain = min(gain + rate (reference - |y|), max_gain)."""
    return _block("agc", (), (rate, reference, gain, max_gain), **options)
