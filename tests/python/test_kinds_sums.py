"""Contractions, reductions, normalization and framing against NumPy and SciPy in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

from test_kinds_common import (
    BF16,
    C64,
    F16,
    F32,
    F64,
    assert_near,
    assert_within,
    eps,
    name,
    noise,
    run,
    sum_bound,
    wide,
)


def operands(subscripts, sizes, dtype):
    terms = subscripts.split("->")[0].split(",")
    return [noise([sizes[c] for c in term], dtype, seed) for seed, term in enumerate(terms)]


def exact(subscripts, *xs):
    """A contraction, and the same of absolute values."""
    xs = [wide(x) for x in xs]
    return (np.einsum(subscripts, *ys, optimize=True) for ys in (xs, map(np.abs, xs)))


@pytest.mark.parametrize(
    ("subscripts", "dtype", "sizes"),
    [
        ("k,k->", C64, {"k": 100_003}),
        ("mk,kn->mn", F32, {"m": 7, "k": 1, "n": 9}),
        ("mk,k->m", F32, {"m": 1001, "k": 777}),
        ("k,kn->n", C64, {"k": 777, "n": 1001}),
        ("mk,kn->mn", F32, {"m": 257, "k": 129, "n": 383}),
        ("km,nk->nm", F64, {"m": 65, "k": 300, "n": 47}),
        ("mk,nk->mn", C64, {"m": 5, "k": 50_001, "n": 3}),
        ("bmk,bkn->bmn", C64, {"b": 1001, "m": 3, "k": 4, "n": 2}),
        ("mbk,knb->bnm", C64, {"b": 3, "m": 33, "k": 65, "n": 17}),
        ("aijb,jcia->cb", F32, {"a": 3, "b": 19, "c": 23, "i": 5, "j": 7}),
        ("bi,bij,bj->b", C64, {"b": 37, "i": 8, "j": 9}),
    ],
    ids=name,
)
def test_contraction(device, subscripts, dtype, sizes):
    xs = operands(subscripts, sizes, dtype)
    want, magnitudes = exact(subscripts, *xs)
    got = run(device, lambda *xs: jnp.einsum(subscripts, *xs), *xs)
    assert_within(got, want, sum_bound(dtype, magnitudes))


# Large enough for a GPU to take its tensor cores, as test_plans.py checks.
TILED_PRODUCTS = [
    ("mk,kn->mn", F16, {"m": 256, "k": 256, "n": 256}, False),
    ("mk,kn->mn", F16, {"m": 257, "k": 100, "n": 75}, True),
    ("mk,kn->mn", BF16, {"m": 517, "k": 1001, "n": 99}, False),
    ("km,kn->mn", F16, {"m": 531, "k": 333, "n": 270}, False),
    ("mk,nk->mn", BF16, {"m": 10001, "k": 24, "n": 41}, True),
    ("km,nk->nm", BF16, {"m": 490, "k": 247, "n": 401}, False),
    ("bmk,bkn->bmn", F16, {"b": 25, "m": 135, "k": 150, "n": 77}, False),
    ("bmk,kn->bmn", BF16, {"b": 37, "m": 229, "k": 72, "n": 40}, True),
    ("mbk,nbk->bmn", F16, {"b": 13, "m": 167, "k": 120, "n": 167}, False),
]
THIN_PRODUCTS = [
    ("mk,kn->mn", BF16, {"m": 17, "k": 1001, "n": 9}, False),
    ("mk,kn->mn", F16, {"m": 1, "k": 130, "n": 250}, False),
]


def dense_layer(subscripts, dtype, sizes, constant):
    """A product with an epilogue, and its arguments."""
    x, w = operands(subscripts, sizes, dtype)

    def layer(x, given, bias):
        y = jnp.einsum(subscripts, x, w if constant else given, preferred_element_type=F32)
        return jnp.maximum(y + bias, -8).astype(dtype)

    return layer, (x, w, noise(sizes[subscripts[-1]], seed=2))


@pytest.mark.parametrize("case", TILED_PRODUCTS + THIN_PRODUCTS, ids=lambda case: case[0])
def test_half_precision_product(device, case):
    """One NaN must not reach other rows through a tile's padding."""
    subscripts, dtype, sizes, _ = case
    layer, (x, w, bias) = dense_layer(*case)
    if sizes["m"] > 1:
        x.flat[x.size // 2] = np.nan
    got = run(device, layer, x, w, bias)

    product, magnitudes = exact(subscripts, x, w)
    want, clean = np.maximum(product + bias, -8), ~np.isnan(product)
    assert np.isnan(wide(got)[~clean]).all()

    # Sums are kept in float32, where tensor cores truncate, and are rounded once.
    bound = 2 * sum_bound(F32, magnitudes + np.abs(bias)) + eps(dtype) * np.abs(want)
    assert_within(got[clean], want[clean], bound[clean])


def test_integer_product_is_exact(device):
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 45, 300), np.int8)
    got = run(device, lambda a, b: jnp.matmul(a, b.T, preferred_element_type=np.int32), a, b)
    assert_array_equal(got, a.astype(np.int32) @ b.T)


@pytest.mark.parametrize(
    ("shape", "axis"), [((1001, 3), 1), ((37, 1000), 1), ((130, 45), 0), ((200_003,), 0)], ids=name
)
def test_softmax_and_normalization(device, shape, axis):
    def normalize(x):
        standard = (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)
        return jax.nn.softmax(x + 128, axis), jax.nn.logsumexp(x, axis), standard

    # Few bits, so that adding 128 is exact. Without its shift, the softmax would overflow.
    x = np.round(noise(shape) * 1024) / 1024
    softmax, logsumexp, standard = run(device, normalize, x)

    # A GPU's exponential is good to about 2 + |x| eps.
    want = scipy.special.softmax(wide(x), axis)
    assert_within(softmax, want, 32 * eps(F32) * want, "softmax")
    assert_near(logsumexp, scipy.special.logsumexp(wide(x), axis), 8, "logsumexp")

    # Subtracting the mean cancels, and a small deviation magnifies what is lost.
    gain = np.abs(x).max(axis, keepdims=True) / x.std(axis, keepdims=True)
    assert_within(standard, scipy.stats.zscore(wide(x), axis), 16 * eps(F32) * gain, "standard")


def test_causal_attention(device):
    q, k, v = noise((3, 2, 45, 24))
    mask = np.tri(45, dtype=bool)

    def attend(xp, softmax, q, k, v):
        return softmax(xp.where(mask, q @ k.mT / 4, -np.inf), axis=-1) @ v

    got = run(device, lambda *xs: attend(jnp, jax.nn.softmax, *xs), q, k, v)
    assert_near(got, attend(np, scipy.special.softmax, wide(q), wide(k), wide(v)), 16)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1,), (0,)),
        ((10**7,), (0,)),
        ((100_003, 3), (0,)),
        ((100_003, 3), (1,)),
        ((3, 100_003), (1,)),
        ((33, 65, 17), (1,)),
        ((33, 65, 17), (0, 2)),
        ((5, 1, 7, 9, 11), (1, 2, 4)),
    ],
    ids=name,
)
def test_reduction(device, shape, axes):
    def reduce(x):
        count = (x > 1).sum(axes)
        return x.sum(axes), x.max(axes), x.min(axes), (x > 3).any(axes), (x > 0).all(axes), count

    x = noise(shape) + 1
    total, *others = run(device, reduce, x)

    # The terms have a mean. XLA and NumPy add them in a tree, whose error hardly grows with length.
    assert_within(total, wide(x).sum(axes), 16 * eps(F32) * np.abs(wide(x)).sum(axes))
    for got, want in zip(others, reduce(x)[1:], strict=True):
        assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", [F16, BF16], ids=name)
def test_mean_of_many_half_precision_numbers(device, dtype):
    x = (noise((3, 100_000)) + 2).astype(dtype)
    assert_near(run(device, lambda x: x.mean(1), x), wide(x).mean(1), 1)


@pytest.mark.parametrize(
    ("shape", "axis"), [((6, 5), 1), ((6, 1_000_003), 1), ((1001, 37), 0), ((37, 130), 1)], ids=name
)
def test_argmax_takes_the_first_tie_or_nan(device, shape, axis):
    x = np.round(noise(shape))
    rows = np.moveaxis(x, axis, -1)
    rows[0], rows[1], rows[2, -1], rows[3, 3::2] = -np.inf, np.inf, 100, np.nan
    got = run(device, lambda x: (x.argmax(axis), x.argmin(axis), x.max(axis)), x)
    assert_array_equal(got, (x.argmax(axis), x.argmin(axis), x.max(axis)))


@pytest.mark.parametrize(("size", "hop"), [(400, 160), (7, 13)])
def test_framing(device, size, hop):
    x = noise((2, 5003))
    want = sliding_window_view(x, size, -1)[:, ::hop]
    starts = np.arange(want.shape[1], dtype=np.int32) * hop

    def frame(x, given):
        cut = jax.vmap(lambda start: lax.dynamic_slice_in_dim(x, start, size, 1), out_axes=1)
        table = starts[:, None] + np.arange(size)
        return x[:, table], x[:, given[:, None] + jnp.arange(size)], cut(starts), cut(given)

    for got in run(device, frame, x, starts):
        assert_array_equal(got, want)


def test_indices_out_of_range(device):
    x, at = noise(100), np.array([-(2**31), -101, -1, 0, 99, 100, 2**31 - 1], np.int32)

    def pick(x, at):
        windows = jax.vmap(lambda start: lax.dynamic_slice(x, (start,), (8,)))(at)
        return x[at], x.at[at].get(mode="fill"), jnp.take(x, at, mode="wrap"), windows

    for got, want in zip(run(device, pick, x, at), jax.jit(pick)(x, at), strict=True):
        assert_array_equal(got, want)


def test_overlap_add(device):
    frames = np.arange(9 * 16, dtype=np.int32).reshape(9, 16)
    table = np.arange(9, dtype=np.int32)[:, None] * 4 + np.arange(16, dtype=np.int32)

    def add(frames, given):
        return [jnp.zeros(48, np.int32).at[at].add(frames) for at in (table, given)]

    want = np.bincount(table.ravel(), frames.ravel())
    assert_array_equal(run(device, add, frames, table), [want, want])
