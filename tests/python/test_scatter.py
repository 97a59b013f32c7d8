"""Scatters at indices that depend on data, against NumPy, in each form that devices have."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import balun
from test_kinds_common import C64, F16, F32, F64, assert_near, name, noise, run

# One work-group; a table for each of many; and one table for all, too large for local memory.
SIZES = [(100, 7), (70_000, 90), (9_000, 60_000)]


def indices(count, cells):
    """Some are out of range, and are dropped."""
    return np.random.default_rng(count).integers(cells + cells // 5, size=count, dtype=np.int32)


def scattered(ufunc, x, at, updates):
    x, inside = x.copy(), at < len(x)
    with np.errstate(invalid="ignore"):
        ufunc.at(x, at[inside], updates[inside])
    return x


@pytest.mark.parametrize(("count", "cells"), SIZES)
def test_every_combiner_at_every_size(device, count, cells):
    def scatter(x, at, updates):
        whole = updates.astype(jnp.int32)
        return (
            x.at[at].add(updates),
            x.at[at].add(0.5),
            x.at[at].min(updates),
            x.at[at].set(updates),
            jnp.zeros(x.shape, jnp.int32).at[at].add(whole),
        )

    x, at, updates = noise((cells, 3)), indices(count, cells), 9 * noise((count, 3))
    sums, halves, least, last, whole = run(device, scatter, x, at, updates)

    assert_near(sums, scattered(np.add, x.astype(F64), at, updates), 64)
    assert_near(halves, scattered(np.add, x.astype(F64), at, np.full(updates.shape, 0.5)), 2)
    np.testing.assert_array_equal(least, scattered(np.minimum, x, at, updates))
    zeros = np.zeros(x.shape, np.int32)
    np.testing.assert_array_equal(whole, scattered(np.add, zeros, at, updates.astype(np.int32)))
    x[at[at < cells]] = updates[at < cells]
    np.testing.assert_array_equal(last, x)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint32, np.int64, F16, F64], ids=name)
def test_other_types(device, dtype):
    def scatter(x, at, updates):
        return x.at[at].max(updates), x.at[at].min(updates), (x + 0).at[at].add(updates + 0)

    def draw(count):
        numbers = np.round(20 * noise(count, F64)).astype(np.int64)
        wide = np.dtype(dtype).itemsize == 8
        return (
            numbers > 9 if dtype is np.bool_ else (numbers * (3**25 if wide else 1)).astype(dtype)
        )

    x, at, updates = draw(40), indices(150, 40), draw(150)
    greatest, least, sums = run(device, scatter, x, at, updates)
    np.testing.assert_array_equal(greatest, scattered(np.maximum, x, at, updates))
    np.testing.assert_array_equal(least, scattered(np.minimum, x, at, updates))
    np.testing.assert_array_equal(sums, scattered(np.add, x + 0, at, updates + 0))


@pytest.mark.parametrize("cells", [12, 60_000])
@pytest.mark.parametrize("dtype", [F32, F64], ids=name)
def test_each_sum_keeps_its_own_precision_and_infinities(device, dtype, cells):
    tiny, huge = np.finfo(dtype).tiny * 2**30, np.finfo(dtype).max / 2**10
    terms = [np.abs(noise(50, dtype)) * scale for scale in (tiny, 1, -huge, 0)]
    terms += [[1, np.inf], [-np.inf, 2], [np.inf, 3, -np.inf], [4, np.nan]]
    at = np.repeat(np.arange(len(terms), dtype=np.int32), [len(cell) for cell in terms])

    def scatter(at, x):
        return jax.ops.segment_sum(x, at, cells), jax.ops.segment_max(x, at, cells)

    sums, greatest = run(device, scatter, at, np.concatenate(terms).astype(dtype))
    want = [math.fsum(cell) for cell in terms[:4]] + [np.inf, -np.inf, np.nan, np.nan, 0]
    np.testing.assert_allclose(sums[:9], want, rtol=8 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(greatest[:9], [np.max(cell) for cell in terms] + [-np.inf])


def test_windows_that_overlap_in_a_batch(device):
    def add_pulses(starts, pulses):
        numbers = jax.lax.ScatterDimensionNumbers((1, 2), (), (1,))
        return jax.lax.scatter_add(jnp.zeros((2, 50), C64), starts[:, None], pulses, numbers)

    starts, pulses = indices(3 * 40, 45).reshape(3, 40) - 2, noise((3, 40, 2, 6), C64)
    want = np.zeros((3, 2, 50), np.complex128)
    for (row, pulse), start in np.ndenumerate(starts):
        if 0 <= start <= 44:
            want[row, :, start : start + 6] += pulses[row, pulse]
    assert_near(run(device, jax.vmap(add_pulses), starts, pulses), want, 8)


def test_counting_functions_and_a_saved_engine(device, tmp_path):
    def count(x):
        return jnp.histogram(x, 16, (-4, 4))[0], jnp.nonzero(x > 2, size=200, fill_value=-1)[0]

    x = np.round(noise(5000) * 8) / 8 + 1 / 16
    balun.compile(count, x, device=device).save(tmp_path / "count.balun")
    counts, places = balun.load(tmp_path / "count.balun", device=device)(x)
    np.testing.assert_array_equal(counts, np.histogram(x, 16, (-4, 4))[0])
    found = np.flatnonzero(x > 2)
    np.testing.assert_array_equal(places, np.pad(found, (0, 200 - found.size), constant_values=-1))


def test_inside_a_loop(device):
    def step(counts, row):
        return counts.at[row].add(1), None

    at = indices(5 * 60, 20).reshape(5, 60)
    counts = run(device, lambda at: jax.lax.scan(step, jnp.zeros(20, jnp.int32), at)[0], at)
    np.testing.assert_array_equal(counts, np.bincount(at.ravel())[:20])
