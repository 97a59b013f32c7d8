"""Scatters of evenly spaced frames, and of those that only look so at first, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from test_kinds_common import assert_near, noise, run, wide


def added(x, index, frames):
    want, kept = wide(x), index < x.shape[-1]
    np.add.at(want, (..., index[kept]), frames[..., kept])
    return want


@pytest.mark.parametrize("xp", [np, jnp], ids=["table", "computed"])
@pytest.mark.parametrize(
    ("first", "size", "hop", "count", "length"),
    [
        (0, 64, 16, 30, 528),
        (5, 50, 15, 9, 200),
        (3, 4, 7, 10, 80),
        (1, 1, 2, 20, 41),
        (0, 40, 1, 50, 89),
        (0, 40, 1, 3, 42),
        (0, 8, 4, 10, 42),  # the last frame runs off the end
        (36, 8, -4, 10, 44),
    ],
)
def test_overlap_add(device, xp, first, size, hop, count, length):
    def index(xp):
        return first + hop * xp.arange(count)[:, None] + xp.arange(size)

    x, frames = noise((2, length)), noise((2, count, size), seed=1)
    got = run(device, lambda x, frames: x.at[:, index(xp)].add(frames), x, frames)
    assert_near(got, added(x, index(np), frames), 8)


def test_gradient_of_framing_under_vmap(device):
    index = 2 + 6 * np.arange(11)[:, None] + np.arange(16)
    x, weights = noise((3, 85)), noise((3, 11, 16), seed=1)
    got = run(device, jax.vmap(jax.grad(lambda x, w: (x[index] * w).sum())), x, weights)
    assert_near(got, added(0 * x, index, weights), 8)


def test_each_row_has_its_own_indices(device):
    index = np.tile(2 + 6 * np.arange(11)[:, None] + np.arange(16), (3, 1, 1))
    x, frames = noise((3, 85)), noise((3, 11, 16), seed=1)
    scatter = jax.vmap(lambda x, index, frames: x.at[index].add(frames))
    got = run(device, lambda x, frames: scatter(x, index, frames), x, frames)
    assert_near(got, added(x, index[0], frames), 8)


@pytest.mark.parametrize("hop", [3, 10])
def test_the_last_frame_wins_a_set(device, hop):
    index = hop * np.arange(9)[:, None] + np.arange(8)
    x, frames = noise(100), noise((9, 8), seed=1)
    got = run(device, lambda x, frames: x.at[index].set(frames), x, frames)
    x[index] = frames
    np.testing.assert_array_equal(got, x)
