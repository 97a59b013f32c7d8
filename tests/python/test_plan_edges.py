"""Programs at the edges of what the scheduler does, each against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import balun


def noise(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def loop_results_of_two_shapes():
    def step(_, state):
        wide, narrow = state
        for _ in range(6):
            narrow = jnp.sin(narrow) + 0.3
        return wide * 0.9 + 1, narrow

    return lambda a, b: lax.fori_loop(0, 40, step, (a, b)), (noise(4096, 2), noise(4096))


def positions_that_would_overflow():
    def run(x):
        n = jnp.arange(x.size)
        far_apart = n * 400 < -n * 400 + 5
        return x + n % 1000 * 997 % 1000, x + lax.div(n + lax.div(n, 4096), 3), x + far_apart

    return run, (np.zeros(5_000_000, np.int32),)


def table_under_padding():
    order, weights = np.random.default_rng(0).permutation(64), noise(64)

    def run(x, y):
        return y * np.tile(weights, 2)[:96] + jnp.pad(jnp.sin(x[order]) * weights, 16)

    return run, (noise(64), noise(96))


def halo_over_an_inner_digit():
    def run(a, b, c):
        s = jnp.tanh(jnp.sin((a[:, None] * b).reshape(-1) + c)).reshape(a.size, b.size)
        padded = jnp.pad(jnp.exp(jnp.sin(s + s[::-1] * 0.5 + s.sum(0))), ((0, 0), (3, 3)))
        return sum(padded[:, k : k + b.size] * (k + 1) for k in range(7))

    return run, (noise(4), noise(20000), noise(80000))


def every_link_of_a_chain():
    def run(x):
        links = [x]
        for _ in range(5):
            links.append(jnp.tanh(jnp.roll(links[-1], 1, 1) + links[-1].mean(1, keepdims=True)))
        return links[1:]

    return run, (noise(50, 300),)


def delay_line():
    def step(state, x):
        line, at = state
        y = x + 0.7 * line[at]
        line = line.at[at].set(y)
        return (line, (at + 1) % 441), y + line[(at + 200) % 441]

    return lambda x: lax.scan(step, (jnp.zeros((441, 2)), 0), x)[1], (noise(2000, 2),)


def histogram():
    def run(x):
        return jnp.zeros(50_000).at[(jnp.abs(x) * 1000).astype(int)].add(1)

    return run, (noise(50_000),)


def rows_of_a_large_carry():
    def step(i, x):
        return lax.dynamic_update_slice(x, jnp.tanh(x.mean(0, keepdims=True)), (i * 5 % 64, 0))

    return lambda x: lax.fori_loop(0, 9, step, x), (noise(64, 30_000),)


@pytest.mark.parametrize(
    "program",
    [
        loop_results_of_two_shapes,
        positions_that_would_overflow,
        table_under_padding,
        halo_over_an_inner_digit,
        every_link_of_a_chain,
        delay_line,
        histogram,
        rows_of_a_large_carry,
    ],
)
def test_matches_jax(program, device):
    fn, args = program()
    got = jax.tree.leaves(balun.jit(fn, device=device)(*args))
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = jax.tree.leaves(jax.jit(fn)(*args))

    for ours, theirs in zip(got, wanted, strict=True):
        exact = theirs.dtype.kind == "i"  # else a few roundings of values near 1
        np.testing.assert_allclose(
            ours, theirs, rtol=0 if exact else 2e-5, atol=0 if exact else 2e-5
        )
