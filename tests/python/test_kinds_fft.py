"""Fourier transforms against SciPy's, computed in a wider type."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft

from test_kinds_common import C64, C128, F32, F64, assert_transform, name, noise, run, wide

SMOOTH = [1, 2, 3, 8, 60, 64, 343, 1200, 4096, 65536, 2**20]
WITH_LARGE_FACTORS = [13, 31, 127, 2 * 509, 3276, 4099, 65537]


def check(device, dtype, shape, *calls):
    """Runs each (function's name, keywords) of `calls` on one input, in one program."""
    x = noise(shape, dtype)
    results = run(device, lambda x: [getattr(jnp.fft, f)(x, **how) for f, how in calls], x)

    exact = x.astype(np.promote_types(dtype, np.longdouble)) if dtype in (F64, C128) else wide(x)
    for got, (f, how) in zip(results, calls, strict=True):
        axes = how.get("axes", [how.get("axis", -1)])
        points = np.prod([max(shape[axis], got.shape[axis]) for axis in axes])
        assert_transform(got, getattr(scipy.fft, f)(exact, **how), points, f"{f} {how}")


@pytest.mark.parametrize("n", SMOOTH + WITH_LARGE_FACTORS)
def test_complex(device, n):
    check(device, C64, (3, n) if n < 10_000 else (n,), ("fft", {}), ("ifft", {}))


@pytest.mark.parametrize("n", [1, 2, 3, 6, 15, 127, 1024, 3276, 4099, 65536])
def test_real(device, n):
    """The spectrum is arbitrary: its inverse must ignore the imaginary parts at 0 and n / 2."""
    x, spectrum = noise((5, n)), noise((5, n // 2 + 1), C64)
    forward, back = run(device, lambda x, s: (jnp.fft.rfft(x), jnp.fft.irfft(s, n)), x, spectrum)

    assert_transform(forward, scipy.fft.rfft(wide(x)), n, "rfft")
    assert_transform(back, scipy.fft.irfft(wide(spectrum), n), n, "irfft")


@pytest.mark.parametrize(("dtype", "f"), [(C64, "fft"), (C64, "irfft"), (F32, "rfft")], ids=name)
def test_any_axis(device, dtype, f):
    check(device, dtype, (12, 17, 33), (f, {"axis": 0}), (f, {"axis": 1}))


def test_long_leading_axis(device):
    check(device, C64, (16384, 3), ("fft", {"axis": 0}))


def test_padded_cropped_and_scaled(device):
    check(device, F32, (37, 100), ("fft", {"n": 128}), ("rfft", {"n": 45, "norm": "ortho"}))


@pytest.mark.parametrize(
    ("dtype", "shape", "f", "how"),
    [
        (C64, (2, 128, 96), "fftn", {"axes": (1, 2)}),
        (C64, (6, 11, 20), "ifftn", {"axes": (0, 1, 2)}),
        (F32, (30, 4, 21), "rfftn", {"axes": (2, 0)}),
        (F32, (8, 1, 16), "rfftn", {"axes": (0, 1, 2)}),
        (C64, (3, 10, 8), "irfftn", {"axes": (1, 2), "s": (10, 15)}),
        (C64, (5, 6, 9), "irfftn", {"axes": (0, 1, 2)}),
    ],
    ids=name,
)
def test_several_dimensions(device, dtype, shape, f, how):
    check(device, dtype, shape, (f, how))


@pytest.mark.parametrize(
    ("dtype", "n", "f"),
    [(C128, 1200, "fft"), (C128, 4099, "ifft"), (F64, 65536, "rfft"), (C128, 46, "irfft")],
    ids=name,
)
def test_double_precision(device, dtype, n, f):
    check(device, dtype, (2, n), (f, {}))


@pytest.mark.parametrize("n", [64, 45, 127])
def test_a_row_is_untouched_by_its_neighbours(device, n):
    """Real rows are often transformed in pairs, which would share their NaNs and their errors."""
    x = noise((6, n))
    x[0, 5], x[3] = np.nan, x[3] * 1e12
    got = run(device, jnp.fft.rfft, x)

    assert np.isnan(got[0]).all()
    for row in range(1, 6):
        assert_transform(got[row], scipy.fft.rfft(wide(x[row])), n, f"row {row}")
