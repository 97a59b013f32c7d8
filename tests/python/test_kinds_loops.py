"""Loops and cumulative ops against Python loops and SciPy in float64.

The recurrences forget their past, so their error stays at that of a few steps times their gain.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from jax import lax
from numpy.testing import assert_array_equal

import balun
from test_kinds_common import (
    C64,
    F32,
    assert_near,
    assert_within,
    eps,
    name,
    noise,
    run,
    wide,
)


def plain_scan(step, state, xs):
    ys = []
    for x in xs:
        state, y = step(np, state, x)
        ys.append(y)
    return state, np.stack(ys)


def check_scan(device, step, state, xs, roundings):
    """`step(xp, state, x)` is written for both NumPy and JAX."""
    got = run(device, lambda s, xs: lax.scan(lambda s, x: step(jnp, s, x), s, xs), state, xs)
    want = plain_scan(step, wide(state), wide(xs))

    assert_near(got[0], want[0], roundings, "last state")
    assert_near(got[1], want[1], roundings, "outputs")


@pytest.mark.parametrize(
    ("shape", "dtype", "how"),
    [
        ((1,), F32, {}),
        ((10007,), F32, {}),
        ((301, 37), C64, {"reverse": True}),
        ((101, 3, 5), F32, {"unroll": 4}),
        ((7, 5003), F32, {"reverse": True, "unroll": 2}),
    ],
    ids=name,
)
def test_biquad(device, shape, dtype, how):
    b, a = [0.5, 0.25, -0.125], [1, -0.75, 0.5]

    def step(state, x):
        y = b[0] * x + state[0]
        return (b[1] * x - a[1] * y + state[1], b[2] * x - a[2] * y), y

    x = noise(shape, dtype)
    got = run(device, lambda x: lax.scan(step, (jnp.zeros_like(x[0]),) * 2, x, **how)[1], x)

    order = slice(None, None, -1 if how.get("reverse") else 1)
    assert_near(got, scipy.signal.lfilter(b, a, wide(x)[order], axis=0)[order], 8)


@pytest.mark.parametrize("taps", [5, 100])
def test_adaptive_filter(device, taps):
    """The state is shifted, and reduced to a number that updates all of it."""

    def step(xp, state, x):
        line = xp.concatenate([x[:1], state[0, :-1]])
        error = x[1] - line @ state[1]
        return xp.stack([line, 0.875 * state[1] + 0.5 / taps * error * line]), error

    check_scan(device, step, noise((2, taps)), noise((200, 2), seed=1), 16)


def test_state_that_is_transposed_and_reversed(device):
    def step(xp, state, x):
        return 0.5 * state.T + 0.25 * state[::-1] + x, state.sum(0)

    check_scan(device, step, noise((40, 40)), noise((9, 40), seed=1), 16)


@pytest.mark.parametrize(("batch", "n"), [((), 2), ((19,), 4), ((3,), 10)], ids=name)
def test_solve_in_the_body(device, batch, n):
    def step(xp, covariance, x):
        covariance = 0.5 * covariance + x[..., None] * x[..., None, :].conj() / n
        return covariance, xp.linalg.solve(covariance + xp.eye(n), x[..., None])

    # The matrices have condition numbers below 5.
    check_scan(device, step, np.zeros((*batch, n, n), C64), noise((20, *batch, n), C64), 32)


@pytest.mark.parametrize("shape", [(64,), (3, 600), (16384,)], ids=name)
def test_fft_in_the_body(device, shape):
    def step(xp, state, x):
        spectrum = xp.fft.fft(0.5 * state + x)
        return xp.fft.ifft(xp.roll(spectrum, 1, -1)), xp.abs(spectrum).max(-1)

    check_scan(device, step, noise(shape, C64), noise((6, *shape), C64, seed=1), 16)


def test_nested_scans(device):
    def smooth(above, row):
        def across(left, pair):
            y = 0.25 * left + 0.25 * pair[0] + pair[1]
            return y, y

        y = lax.scan(across, F32(0), (above, row))[1]
        return y, y

    x = noise((13, 21))
    want = np.zeros((14, 22))
    for i, j in np.ndindex(x.shape):
        want[i + 1, j + 1] = 0.25 * want[i + 1, j] + 0.25 * want[i, j + 1] + x[i, j]
    assert_near(run(device, lambda x: lax.scan(smooth, x[0] * 0, x)[1], x), want[1:, 1:], 4)


def test_carries_that_trade_places(device):
    def rotate(a, b, c):
        return lax.fori_loop(0, 20, lambda i, s: (s[1], s[2], s[0] + i), (a, b, c))

    a, b, c = start = np.arange(3 * 37, dtype=np.int32).reshape(3, 37)
    for i in range(20):
        a, b, c = b, c, a + i
    assert_array_equal(run(device, rotate, *start), (a, b, c))


def test_count_of_steps_given_at_run_time(device):
    def running_sum(x, steps):
        return lax.fori_loop(1, steps, lambda i, x: x.at[i].add(x[i - 1]), x)

    x = np.arange(50 * 7, dtype=np.int32).reshape(50, 7)
    jitted = balun.jit(running_sum, device=device)
    for steps in (0, 1, 2, 31, 50):
        want = np.concatenate([x[:steps].cumsum(0), x[steps:]])
        assert_array_equal(jitted(x, np.int32(steps)), want)


def test_inner_count_depends_on_outer_step(device):
    def pairs(x):
        def row(i, total):
            return lax.fori_loop(0, i, lambda j, t: t + x[i] * x[j], total)

        return lax.fori_loop(0, len(x), row, jnp.zeros_like(x[0]))

    x = np.arange(17 * 3, dtype=np.int32).reshape(17, 3)
    assert_array_equal(run(device, pairs, x), (x.sum(0) ** 2 - (x**2).sum(0)) // 2)


@pytest.mark.parametrize("batch", [(), (1001,), (3, 11)], ids=name)
def test_while_on_data(device, batch):
    def collatz(n):
        def step(state):
            n, count = state
            return jnp.where(n % 2, 3 * n + 1, n // 2), count + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]

    def count(n):
        return 0 if n == 1 else 1 + count(3 * n + 1 if n % 2 else n // 2)

    n = np.asarray((np.arange(np.prod(batch)) + 26) % 500 + 1, np.int32).reshape(batch)
    assert_array_equal(run(device, jnp.vectorize(collatz), n), np.vectorize(count)(n))


@pytest.mark.parametrize("shape", [(37, 5), (2, 50_000)], ids=name)
def test_while_on_a_reduction(device, shape):
    def shrink(x):
        return lax.while_loop(lambda x: jnp.abs(x).max() > 1, lambda x: x[::-1] / 2, x)

    x = noise(shape) * np.arange(shape[0], dtype=F32)[:, None] * 10
    want = x.copy()
    for row in want:
        while np.abs(row).max() > 1:
            row[:] = row[::-1] / 2
    assert_array_equal(run(device, jax.vmap(shrink), x), want)


@pytest.mark.parametrize(
    ("shape", "axis", "reverse"),
    [((1,), 0, False), ((1_000_003,), 0, True), ((5, 4099), 1, False), ((3, 130, 37), 1, True)],
    ids=name,
)
def test_cumulative(device, shape, axis, reverse):
    def accumulate(x, signs):
        pairs = [(lax.cumsum, x), (lax.cummax, x), (lax.cumsum, signs), (lax.cumprod, signs)]
        return [op(values, axis, reverse) for op, values in pairs]

    def expected(op, x):
        flip = (lambda x: np.flip(x, axis)) if reverse else np.asarray
        return flip(op.accumulate(flip(x), axis))

    x = noise(shape)
    signs = np.where(x < 0, -1, 1).astype(np.int32)
    sums, peaks, walk, products = run(device, accumulate, x, signs)

    assert_array_equal(peaks, expected(np.maximum, x))
    assert_array_equal(walk, expected(np.add, signs))
    assert_array_equal(products, expected(np.multiply, signs))
    assert_within(sums, expected(np.add, wide(x)), 4 * eps(F32) * expected(np.add, np.abs(wide(x))))


def test_associative_scan(device):
    def one_pole(x):
        def join(first, second):
            return first[0] * second[0], first[1] * second[0] + second[1]

        return lax.associative_scan(join, (jnp.full_like(x, 0.75), x))[1]

    x = noise(1001)
    assert_near(run(device, one_pole, x), scipy.signal.lfilter([1], [1, -0.75], wide(x)), 8)
