"""StableHLO's three batch normalization ops, which JAX never emits, against NumPy in float64."""

import numpy as np
import pytest

import balun
from test_kinds_common import F32, assert_near, noise, wide

EPSILON = 2**-10

MODULE = """
func.func @main(%x: !x, %scale: !f, %offset: !f, %back: !x) -> (!x, !f, !f, !x, !x, !f, !f) {
  %y, %mean, %variance = "stablehlo.batch_norm_training"(%x, %scale, %offset)
      HOW : (!x, !f, !f) -> (!x, !f, !f)
  %other = "stablehlo.batch_norm_inference"(%back, %scale, %offset, %mean, %variance)
      HOW : (!x, !f, !f, !f, !f) -> !x
  %dx, %dscale, %doffset = "stablehlo.batch_norm_grad"(%x, %scale, %mean, %variance, %back)
      HOW : (!x, !f, !f, !f, !x) -> (!x, !f, !f)
  return %y, %mean, %variance, %other, %dx, %dscale, %doffset : !x, !f, !f, !x, !x, !f, !f
}"""


def run(device, axis, x, scale, offset, back):
    types = f"!x = tensor<{'x'.join(map(str, x.shape))}xf32>\n!f = tensor<{scale.size}xf32>"
    how = f"{{epsilon = {EPSILON} : f32, feature_index = {axis} : i64}}"
    engine = balun.compile(types + MODULE.replace("HOW", how), device=device)
    return [np.asarray(result) for result in engine(x, scale, offset, back)]


def reference(axis, x, scale, offset, back):
    """The gradient for `x` is taken by complex steps through the forward pass."""
    x, back = (np.moveaxis(wide(array), axis, -1) for array in (x, back))
    others = tuple(range(x.ndim - 1))

    def standardize(values, batch):
        mean = batch.mean(others)
        return (values - mean) / np.sqrt(((batch - mean) ** 2).mean(others) + EPSILON)

    dx = np.empty_like(x)
    for at in np.ndindex(x.shape[:-1]):
        stepped = x.astype(complex)
        stepped[at] += 1e-30j
        dx[at] = (back * scale * standardize(stepped, stepped)).sum(others).imag * 1e30

    y, other = (standardize(values, x) * scale + offset for values in (x, back))
    y, other, dx = (np.moveaxis(array, -1, axis) for array in (y, other, dx))
    dscale = (back * standardize(x, x)).sum(others)
    return y, x.mean(others), x.var(others), other, dx, dscale, back.sum(others)


def arguments(shape, axis):
    return noise(shape), *noise((2, shape[axis]), seed=1), noise(shape, seed=2)


@pytest.mark.parametrize(("shape", "axis"), [((4, 3, 5), 1), ((2, 6, 7, 9), 3), ((1, 4), 1)])
def test_forward_and_gradient(device, shape, axis):
    args = arguments(shape, axis)
    for got, want in zip(run(device, axis, *args), reference(axis, *args), strict=True):
        assert_near(got, want, 16)


def test_a_large_mean_does_not_swamp_the_variance(device):
    x, *others = arguments((4, 3, 5), 1)
    x += F32(1000)
    assert_near(run(device, 1, x, *others)[2], wide(x).var((0, 2)), 16)


def test_nan_stays_in_its_feature_and_a_constant_gives_the_offset(device):
    x, scale, offset, back = arguments((4, 3, 5), 1)
    x[2, 0, 1], x[:, 1] = np.nan, 0
    y = run(device, 1, x, scale, offset, back)[0]

    assert np.isnan(y[:, 0]).all() and (y[:, 1] == offset[1]).all()
    assert_near(y[:, 2], reference(1, np.nan_to_num(x), scale, offset, back)[0][:, 2], 16)


def test_an_empty_batch_has_no_statistics(device):
    y, mean, variance, *_, doffset = run(device, 1, *arguments((0, 3), 1))
    assert y.shape == (0, 3) and np.isnan([mean, variance]).all() and (doffset == 0).all()
