"""Sorts against NumPy, bit for bit, at lengths on both sides of each change of network."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage

import balun
from test_kinds_common import C64, F16, F32, F64, assert_near, name, noise, run


def awkward(shape, dtype=F32):
    """Many ties, and in floats both zeros, both infinities and NaN."""
    x = np.round(3 * noise(shape, F64))
    if np.dtype(dtype).kind == "f":
        x = np.select([x == 4, x == -4, x == 5], [np.inf, -np.inf, np.nan], x / 7)
    return x.astype(dtype)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want)
    if got.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got), np.signbit(want))


@pytest.mark.parametrize("length", [0, 1, 2, 7, 16, 17, 32, 33, 300])
def test_sort_and_argsort_are_stable(device, length):
    x = awkward((37, length))
    values, order = run(device, lambda x: (jnp.sort(x), jnp.argsort(x)), x)
    want = np.argsort(x, stable=True)
    assert_same(order, want)
    assert_same(values, np.take_along_axis(x, want, -1))


@pytest.mark.parametrize("length", [4700, pytest.param(1_000_003, marks=pytest.mark.large)])
def test_one_long_row_with_the_largest_key_in_it(device, length):
    x = np.random.default_rng(0).integers(-900, 900, length, np.int32)
    x[::7] = np.iinfo(np.int32).max
    values, order = run(device, lambda x: (jnp.sort(x), jnp.argsort(x)), x)
    assert_same(values, np.sort(x))
    assert_same(order, np.argsort(x, stable=True))


@pytest.mark.parametrize("dtype", [F16, F64, np.int8, np.int32, np.bool_], ids=name)
@pytest.mark.parametrize("axis", [0, 2])
def test_any_type_and_axis(device, dtype, axis):
    x = awkward((5, 1, 40, 3), dtype)
    want = np.take_along_axis(x, np.argsort(x, axis, stable=True), axis)
    assert_same(run(device, lambda x: jnp.sort(x, axis), x), want)


@pytest.mark.parametrize("length", [6, 50])
def test_several_keys(device, length):
    z = np.round(2 * noise((3, length), C64))
    got = run(device, lambda z: (jnp.sort(z), jnp.lexsort((z.real, z.imag))), z)
    assert_same(got[0], np.sort(z))
    assert_same(got[1], np.lexsort((z.real, z.imag)))


@pytest.mark.parametrize("direction", ["GT", "LT"])
@pytest.mark.parametrize("length", [5, 45])
def test_comparator_that_ignores_the_first_operand(device, direction, length):
    f, i = f"tensor<{length}xf32>", f"tensor<{length}xi32>"
    text = f"""func.func @main(%x: {f}, %k: {i}) -> {f} {{
      %0:2 = "stablehlo.sort"(%x, %k) ({{
      ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<i32>, %d: tensor<i32>):
        %1 = stablehlo.compare {direction}, %c, %d : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %1 : tensor<i1>
      }}) : ({f}, {i}) -> ({f}, {i})
      return %0#0 : {f}
    }}"""
    x, keys = noise(length), awkward(length, np.int32)
    got = np.asarray(balun.compile(text, device=device)(x, keys))
    assert_same(got, x[np.argsort(-keys if direction == "GT" else keys, stable=True)])


@pytest.mark.parametrize("length", [5, 70])
def test_sort_inside_a_scan(device, length):
    def step(smallest, row):
        smallest = jnp.sort(jnp.concatenate([smallest, row]))[:length]
        return smallest, jnp.argsort(row)

    x = noise((6, length))
    smallest, orders = run(device, lambda x: jax.lax.scan(step, jnp.full(length, jnp.inf), x), x)
    assert_same(smallest, np.sort(x, None)[:length])
    assert_same(orders, np.argsort(x))


def test_long_signal(device):
    x = noise(100_003)
    assert_same(run(device, jnp.sort, x), np.sort(x))


@pytest.mark.parametrize("k", [3, 100])
def test_top_k(device, k):
    x = np.round(8 * noise((4, 300))) + F32(0.5)
    values, where = run(device, lambda x: tuple(jax.lax.top_k(x, k)), x)
    assert_same(where, np.argsort(-x, stable=True)[:, :k])
    assert_same(values, -np.sort(-x)[:, :k])


def test_percentiles(device):
    x = noise((6, 200))
    got = run(device, lambda x: jnp.percentile(x, jnp.array([10, 50, 99]), axis=1), x)
    assert_near(got, np.percentile(x.astype(F64), [10, 50, 99], axis=1), 64)


def test_one_kernel_sorts_a_row_that_is_over_a_quarter_of_local_memory(nvrtc):
    engine = balun.compile(balun.kernel(jnp.sort), noise((4, 16384)), device="cuda:sm_90")
    assert len(engine.kernels) == 1


def windows(x, size):
    return x[jnp.arange(x.size - size + 1)[:, None] + jnp.arange(size)]


@pytest.mark.parametrize(
    ("statistic", "size", "rank"),
    [(lambda w: jnp.median(w, axis=1), 9, 4), (lambda w: jnp.sort(w)[:, 18], 25, 18)],
    ids=["median", "ordered_statistic"],
)
def test_rank_filter_is_one_kernel(device, statistic, size, rank):
    x = noise(50_000)
    engine = balun.compile(lambda x: statistic(windows(x, size)), x, device=device)
    want = scipy.ndimage.rank_filter(x, rank, size)[size // 2 : -(size // 2)]
    assert_same(np.asarray(engine(x)), want)
    assert len(engine.kernels) == 1
