"""Convolutions and sliding windows against SciPy and NumPy in float64."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view

from test_kinds_common import (
    BF16,
    C64,
    F16,
    F32,
    F64,
    assert_within,
    eps,
    name,
    noise,
    run,
    sum_bound,
    wide,
)


def spread(x, steps):
    """Puts step - 1 zeros between the elements along each of the last axes."""
    lead = x.ndim - len(steps)
    sizes = [(n - 1) * step + 1 for n, step in zip(x.shape[lead:], steps, strict=True)]
    out = np.zeros((*x.shape[:lead], *sizes), x.dtype)
    out[..., *(slice(None, None, step) for step in steps)] = x
    return out


def correlate(x, w, window_strides, padding, lhs_dilation=(), rhs_dilation=(), **more):
    """`lax.conv_general_dilated` by its definition, with channels first."""
    x = np.pad(spread(x, lhs_dilation), [(0, 0), (0, 0), *padding])
    w = spread(w, rhs_dilation)
    inputs, outputs = w.shape[1], len(w) // more.get("feature_group_count", 1)

    channels = []
    for i, taps in enumerate(w):
        group = x[:, i // outputs * inputs :][:, :inputs]
        channels.append(scipy.signal.convolve(group, np.flip(taps)[None], "valid", "direct"))
    return np.concatenate(channels, 1)[..., *(slice(None, None, s) for s in window_strides)]


def conv(strides, padding, **more):
    return {"window_strides": strides, "padding": padding, **more}


CONVOLUTIONS = {
    "one-tap": (F32, (1, 1, 7), (1, 1, 1), conv((1,), [(0, 0)])),
    "one-output": (C64, (2, 1, 31), (1, 1, 31), conv((1,), [(0, 0)])),
    "decimating": (C64, (3, 1, 10007), (1, 1, 63), conv((10,), [(31, 5)])),
    "stride-past-taps": (F32, (1, 2, 999), (3, 2, 3), conv((7,), [(4, 9)])),
    "interpolating": (F32, (2, 1, 1001), (1, 1, 48), conv((2,), [(47, 47)], lhs_dilation=(3,))),
    "dilated": (F32, (2, 5, 777), (7, 5, 3), conv((1,), [(128, 0)], rhs_dilation=(64,))),
    "grouped": (C64, (2, 6, 301), (9, 2, 11), conv((2,), [(5, 5)], feature_group_count=3)),
    "depthwise": (F64, (1, 17, 500), (17, 1, 33), conv((1,), [(32, 0)], feature_group_count=17)),
    "long-strided": (F32, (2, 1, 20011), (1, 1, 700), conv((3,), [(100, 0)])),
    "long-dilated": (F32, (1, 1, 9001), (1, 1, 300), conv((1,), [(0, 0)], rhs_dilation=(2,))),
    "long-mixing": (C64, (1, 2, 5003), (3, 2, 400), conv((1,), [(399, 0)])),
    "long-depthwise": (F32, (2, 3, 8191), (3, 1, 512), conv((1,), [(9, 9)], feature_group_count=3)),
    "image": (F32, (2, 3, 37, 45), (5, 3, 3, 5), conv((1, 1), [(1, 1), (2, 2)])),
    "image-strided": (C64, (1, 2, 33, 29), (3, 2, 4, 3), conv((2, 3), [(0, 3), (1, 0)])),
    "image-upsampled": (
        F32,
        (1, 4, 9, 11),
        (6, 2, 3, 3),
        conv((1, 1), [(2, 2)] * 2, lhs_dilation=(2, 2), rhs_dilation=(1, 2), feature_group_count=2),
    ),
}


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(device, case):
    dtype, x_shape, w_shape, how = CONVOLUTIONS[case]
    x, w = noise(x_shape, dtype), noise(w_shape, dtype, seed=1)
    results = run(
        device, lambda x, given: [lax.conv_general_dilated(x, k, **how) for k in (w, given)], x, w
    )

    want = correlate(wide(x), wide(w), **how)
    magnitudes = correlate(np.abs(wide(x)), np.abs(wide(w)), **how).max()
    for got, what in zip(results, ["constant taps", "given taps"], strict=True):
        assert_within(got, want, sum_bound(dtype, magnitudes), what)


@pytest.mark.parametrize("constant", [True, False], ids=["constant", "given"])
@pytest.mark.parametrize(
    ("x_type", "taps_type", "shape", "length", "mode"),
    [
        (C64, F32, (5003,), 32, "same"),
        (C64, F32, (100003,), 400, "valid"),
        (F32, F32, (30001,), 1024, "same"),
        (F32, C64, (3, 9001), 257, "full"),
        (F32, F32, (5, 4001), 4001, "full"),
        (F64, F64, (20000,), 511, "valid"),
    ],
    ids=name,
)
def test_fir(device, x_type, taps_type, shape, length, mode, constant):
    x, taps = noise(shape, x_type), noise(length, taps_type, seed=1)

    def fir(x, given):
        apply = lambda row: jnp.convolve(row, taps if constant else given, mode)  # noqa: E731
        return jnp.apply_along_axis(apply, -1, x)

    want = np.apply_along_axis(np.convolve, -1, wide(x), wide(taps), mode)
    # Three transforms, or a direct sum, err by a few eps of a typical output; this is the largest.
    bound = 16 * eps(x_type) * np.abs(want).max()
    assert_within(run(device, fir, x, taps), want, bound)


@pytest.mark.parametrize(("length", "reach"), [(15, 0), (400, 8192)])
@pytest.mark.parametrize("dtype", [F32, C64], ids=name)
def test_a_nan_spoils_only_outputs_near_it(device, dtype, length, reach):
    """A long filter works by transforms of blocks, and may lose the blocks that hold the NaN."""
    x, taps, at = noise((2, 100_000), dtype), noise(length, seed=1), 30_000
    want = scipy.signal.fftconvolve(wide(x), wide(taps)[None], "full")
    x[0, at] = np.nan
    got = run(device, lambda x: jnp.apply_along_axis(jnp.convolve, -1, x, taps), x)

    assert np.isnan(got[0, at : at + length]).all()
    far = np.ones(got.shape, bool)
    far[0, at - reach : at + length + reach] = False
    assert_within(got[far], want[far], 16 * eps(dtype) * np.abs(want).max())


@pytest.mark.parametrize(
    ("dtype", "x_shape", "w_shape", "strides", "constant"),
    [
        (F16, (1, 14, 53, 12), (3, 3, 12, 24), (1, 1), True),
        (F16, (2, 9, 31, 33), (3, 2, 33, 19), (1, 2), False),
        (BF16, (3, 7, 45, 64), (1, 3, 64, 40), (2, 1), True),
        (BF16, (1, 11, 37, 17), (3, 3, 17, 65), (1, 1), False),
    ],
    ids=name,
)
def test_half_precision_layer(device, dtype, x_shape, w_shape, strides, constant):
    x, w, padding = noise(x_shape, dtype), noise(w_shape, dtype, seed=1), [(1, 1), (1, 0)]

    def layer(x, given):
        order = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(
            x, w if constant else given, strides, padding, None, None, order
        )
        return jnp.maximum(y, -1)

    first = wide(x).transpose(0, 3, 1, 2), wide(w).transpose(3, 2, 0, 1)
    want = np.maximum(correlate(*first, strides, padding).transpose(0, 2, 3, 1), -1)
    # Sums are kept in float32 and rounded once. Each term is below 1 on average.
    bound = eps(dtype) * np.abs(want) + sum_bound(F32, w[..., 0].size)
    assert_within(run(device, layer, x, w), want, bound)


@pytest.mark.parametrize(
    ("shape", "window", "strides", "padding", "dilation"),
    [
        ((10007,), (257,), (1,), [(256, 0)], (1,)),
        ((3, 1001), (1, 8), (1, 8), [(0, 0), (0, 3)], (1, 1)),
        ((45, 131), (9, 17), (1, 1), [(4, 4), (8, 8)], (1, 1)),
        ((33, 47), (5, 7), (2, 3), [(0, 4), (6, 1)], (3, 2)),
        ((7, 9, 11), (7, 3, 4), (1, 2, 1), [(0, 0), (1, 1), (2, 2)], (1, 1, 1)),
    ],
    ids=name,
)
def test_reduce_window(device, shape, window, strides, padding, dilation):
    """One huge sample and one NaN would linger in a running sum."""
    x = noise(shape) - 3
    x.flat[5], x.flat[x.size // 2] = 1e12, np.nan

    def slide(x):
        return [
            lax.reduce_window(x, start, op, window, strides, padding, window_dilation=dilation)
            for start, op in [(0.0, lax.add), (-np.inf, lax.max)]
        ]

    def expected(x, start, op):
        taken = spread(np.ones(window, bool), dilation)
        views = sliding_window_view(np.pad(x, padding, constant_values=start), taken.shape)
        return op(views[*(slice(None, None, s) for s in strides)][..., taken], axis=-1)

    sums, peaks = run(device, slide, x)
    np.testing.assert_array_equal(peaks, expected(x, -np.inf, np.max))

    want, magnitudes = expected(wide(x), 0, np.sum), expected(np.abs(wide(x)), 0, np.sum)
    clean = ~np.isnan(want)
    assert np.isnan(sums[~clean]).all()
    # The terms share a sign, so partial sums are large and their roundings add up as a root.
    assert_within(sums[clean], want[clean], np.sqrt(np.prod(window)) * eps(F32) * magnitudes[clean])
