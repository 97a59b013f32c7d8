"""Ops that StableHLO's own test files barely reach, against XLA, NumPy and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

import balun
from test_kinds_common import C64, noise


def run(device, fn, *args):
    return [np.asarray(y) for y in jax.tree.leaves(balun.compile(fn, device=device)(*args))]


def compare(device, fn, *args, tolerance=0):
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.tree.leaves(jax.jit(fn)(*args))
    results = jax.tree.leaves(balun.jit(fn, device)(*args))
    for got, want in zip(results, expected, strict=True):
        if tolerance:
            assert_allclose(np.asarray(got), want, rtol=tolerance, atol=tolerance)
        else:
            assert_array_equal(np.asarray(got), want, strict=True)


@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm), ids=lambda a: a.name)
def test_bit_generator_is_xlas(device, algorithm):
    kinds = [((), "u4"), ((3, 6, 2), "u4"), ((3, 5), "u2"), ((9,), "u1"), ((7,), "u8")]

    def f(state):
        return [lax.rng_bit_generator(state, *kind, algorithm=algorithm) for kind in kinds]

    with jax.enable_x64(True):
        compare(device, f, np.array([0x0123456789ABCDEF, 2**64 - 2], np.uint64))


@pytest.mark.parametrize("kind", ["threefry2x32", "partitionable", "rbg", "unsafe_rbg"])
def test_jax_random_is_exact(device, kind):
    def f(seed):
        key = jax.random.key(seed, impl=kind.replace("partitionable", "threefry2x32"))
        a, b = jax.random.split(jax.random.fold_in(key, 7))
        return jax.random.bits(a, (5, 3)), jax.random.uniform(b, (9,))

    with jax.threefry_partitionable(kind == "partitionable"):
        compare(device, f, np.int32(2024))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normal_numbers_are_within_rounding_of_xlas(device, dtype):
    def f(seed):
        return jax.random.normal(jax.random.key(seed), (50000,), dtype)

    with jax.enable_x64(True):
        compare(device, f, np.int32(1), tolerance=16 * np.finfo(dtype).eps)


def test_rng_has_its_distributions(device):
    text = """
    !f = tensor<f32> !i = tensor<i32> !s = tensor<1xi64> !fs = tensor<9999xf32>
    func.func @main(%a: !f, %b: !f, %m: !i, %n: !i) -> (!fs, !fs, tensor<9999xi32>) {
      %s = stablehlo.constant dense<9999> : !s
      %0 = stablehlo.rng %a, %b, %s, distribution = UNIFORM : (!f, !f, !s) -> !fs
      %1 = stablehlo.rng %a, %b, %s, distribution = NORMAL : (!f, !f, !s) -> !fs
      %2 = stablehlo.rng %m, %n, %s, distribution = UNIFORM : (!i, !i, !s) -> tensor<9999xi32>
      return %0, %1, %2 : !fs, !fs, tensor<9999xi32>
    }"""
    uniform, normal, dice = run(device, text, *np.float32([-1, 3]), *np.int32([-2, 4]))
    assert scipy.stats.kstest(uniform, scipy.stats.uniform(-1, 4).cdf).pvalue > 0.001
    assert scipy.stats.kstest(normal, scipy.stats.norm(-1, 3).cdf).pvalue > 0.001
    assert abs(np.corrcoef(uniform, normal)[0, 1]) < 0.04
    faces, counts = np.unique(dice, return_counts=True)
    assert faces.tolist() == list(range(-2, 4))
    assert scipy.stats.chisquare(counts).pvalue > 0.001


def test_complex_inverses_on_both_sides_of_their_cuts(device):
    parts = np.array([-1e6, -2, -0.5, -1e-6, -0.0, 0, 1e-6, 0.5, 2, 1e6], np.float32)
    z = np.stack(np.meshgrid(parts, parts), -1).view(C64).ravel()
    names = ["arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]
    results = balun.jit(lambda z: [getattr(lax, "a" + n[3:])(z) for n in names], device)(z)
    for name, got in zip(names, results, strict=True):
        want = getattr(np, name)(z.astype(complex))
        assert_allclose(np.asarray(got), want, rtol=1e-6, err_msg=name)


def test_zeta_and_polygamma(device):
    n, q = np.meshgrid([0.0, 1, 2, 5, 30], [-20.25, -0.3, 1e-3, 1, 7.5, 1e4])
    with jax.enable_x64(True):
        f = balun.jit(lambda n, q: (lax.polygamma(n, q), lax.zeta(n + 0.5, abs(q))), device)
        polygamma, zeta = f(n, q)
    assert_allclose(np.asarray(polygamma), scipy.special.polygamma(n, q), rtol=1e-12)
    assert_allclose(np.asarray(zeta), scipy.special.zeta(n + 0.5, abs(q)), rtol=1e-13)


def test_approximate_top_k_is_exact(device):
    def f(x):
        return lax.approx_max_k(x, 3), lax.approx_min_k(x, 70, reduction_dimension=0)

    compare(device, f, noise((90, 11)))


def test_long_windows_with_any_region(device):
    def f(x, z):
        return lax.cumlogsumexp(x), lax.cumlogsumexp(x, reverse=True), lax.cummax(z), lax.cummin(z)

    compare(device, f, noise((300,)), noise((40,), C64), tolerance=1e-5)


def test_ragged_dot_and_its_gradient(device):
    def f(x, w, sizes):
        y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return y, pull_back(y)

    sizes = np.array([4, 0, 5], np.int32)
    compare(device, f, noise((11, 5)), noise((3, 5, 7)), sizes, tolerance=1e-4)


def test_batch_norm_and_its_gradient(device):
    text = """
    !x = tensor<4x3x5xf32> !v = tensor<3xf32>
    func.func @main(%x: !x, %scale: !v, %offset: !v, %dy: !x) -> (!x, !x, !v, !v) {
      %y, %mean, %variance = "stablehlo.batch_norm_training"(%x, %scale, %offset)
          {epsilon = 0.125 : f32, feature_index = 1} : (!x, !v, !v) -> (!x, !v, !v)
      %d:3 = "stablehlo.batch_norm_grad"(%x, %scale, %mean, %variance, %dy)
          {epsilon = 0.125 : f32, feature_index = 1} : (!x, !v, !v, !v, !x) -> (!x, !v, !v)
      return %y, %d#0, %d#1, %d#2 : !x, !x, !v, !v
    }"""

    def normalize(x, scale, offset):
        centred = x - x.mean((0, 2), keepdims=True)
        deviation = jnp.sqrt(x.var((0, 2), keepdims=True) + 0.125)
        return centred / deviation * scale[:, None] + offset[:, None]

    x, dy = noise((2, 4, 3, 5))
    scale, offset = noise((2, 3))
    y, pull_back = jax.vjp(normalize, x, scale, offset)
    results = run(device, text, x, scale, offset, dy)
    for got, want in zip(results, (y, *pull_back(dy)), strict=True):
        assert_allclose(got, want, atol=1e-5)


def test_collectives_of_one_replica(device):
    def f(x):
        return (
            lax.psum(x, "i") + lax.axis_index("i"),
            lax.all_gather(x, "i", tiled=True),
            lax.ppermute(x, "i", [(0, 0)]),
            lax.psum_scatter(x, "i", tiled=True),
        )

    spec = jax.sharding.PartitionSpec("i")
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:1], ("i",))
    sharded = jax.shard_map(f, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    x = noise((4,))
    for y in run(device, jax.jit(sharded).lower(x).as_text(), x):
        assert_array_equal(y, x)


def test_a_collective_of_two_replicas_is_refused():
    text = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %0 = "stablehlo.collective_permute"(%x)
          {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<f32>) -> tensor<f32>
      return %0 : tensor<f32>
    }"""
    with pytest.raises(balun.Error, match="collective_permute: running on more than one device"):
        balun.compile(text)


def test_real_dynamic_slice(device):
    text = """
    !s = tensor<2xi32>
    func.func @main(%x: tensor<4x9xf32>, %start: !s, %limit: !s) -> tensor<2x3xf32> {
      %step = stablehlo.constant dense<[1, 3]> : !s
      %0 = stablehlo.real_dynamic_slice %x, %start, %limit, %step
          : (tensor<4x9xf32>, !s, !s, !s) -> tensor<2x3xf32>
      return %0 : tensor<2x3xf32>
    }"""
    x = noise((4, 9))
    assert_array_equal(run(device, text, x, np.int32([1, 2]), np.int32([3, 9]))[0], x[1:3, 2::3])


def test_an_allocated_buffer_holds_zeros(device):
    text = """func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
      %0 = stablehlo.custom_call @AllocateBuffer() : () -> tensor<2x3xf32>
      %1 = stablehlo.add %0, %x : tensor<2x3xf32>
      return %1 : tensor<2x3xf32>
    }"""
    x = noise((2, 3))
    assert_array_equal(run(device, text, x)[0], x)


def test_a_custom_op_on_a_narrow_type_is_refused():
    text = """func.func @main(%x: tensor<2xf8E5M2>) -> tensor<2xf32> {
      %0 = stablehlo.custom_call @balun_custom(%x) {backend_config = {name = "widen"}}
          : (tensor<2xf8E5M2>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }"""
    with pytest.raises(balun.Error, match="custom op on a narrow or quantized type"):
        balun.compile(text)
