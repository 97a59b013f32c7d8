"""Narrow floats and integers against ml_dtypes, and quantized types against their definition."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

import balun

FLOATS = [
    "float4_e2m1fn",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float8_e3m4",
    "float8_e4m3",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e4m3b11fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
]


def run_text(device, text, *args):
    return [np.asarray(y) for y in jax.tree.leaves(balun.compile(text, device=device)(*args))]


@pytest.mark.parametrize("name", FLOATS)
def test_floats_decode_round_and_encode(device, name):
    dtype = getattr(ml_dtypes, name)
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8)
    values = codes.view(dtype).astype(np.float32)

    # Every value, every tie and its two neighbours, and all that lies outside the range.
    grid = np.unique(values[np.isfinite(values)]).astype(np.float64)
    grid = np.r_[grid, 2 * grid[-1] - grid[-2]]
    ties = ((grid[1:] + grid[:-1]) / 2).astype(np.float32)
    ties = ties[np.abs(ties) >= np.finfo(np.float32).tiny]
    outside = [0, -0.0, 1e-30, -1e-30, 3e38, -3e38, np.inf, -np.inf, np.nan]
    x = np.r_[values, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), outside]
    x = x.astype(np.float32)

    spelling = "f" + name.removeprefix("float").replace("_", "").upper()
    a, b = f"tensor<{codes.size}x{spelling}>", f"tensor<{x.size}xf32>"
    wide, narrow = f"tensor<{codes.size}xf32>", f"tensor<{x.size}x{spelling}>"
    text = f"""func.func @main(%a: {a}, %b: {b}) -> ({wide}, {narrow}, {a}) {{
      %0 = stablehlo.convert %a : ({a}) -> {wide}
      %1 = stablehlo.convert %b : ({b}) -> {narrow}
      %2 = stablehlo.multiply %a, %a : {a}
      return %0, %1, %2 : {wide}, {narrow}, {a}
    }}"""
    decoded, encoded, squares = run_text(device, text, codes, x)
    assert_array_equal(decoded, values)
    with np.errstate(all="ignore"):
        assert_array_equal(encoded, x.astype(dtype).view(np.uint8))
        want = (values * values).astype(dtype).astype(np.float32)
    assert_array_equal(squares.view(dtype).astype(np.float32), want)


@pytest.mark.parametrize("name", ["int2", "int4", "uint2", "uint4"])
def test_integers_wrap_shift_and_count(device, name):
    dtype = getattr(jnp, name)
    bits = ml_dtypes.iinfo(dtype).bits
    x, y = np.indices((2**bits, 2**bits)).reshape(2, -1)

    def wrap(v):
        return (v - ml_dtypes.iinfo(dtype).min) % 2**bits + ml_dtypes.iinfo(dtype).min

    def f(x, y):
        a, b = x.astype(dtype), y.astype(dtype)
        results = (
            a + b,
            a * b,
            lax.shift_left(a, b),
            lax.shift_right_logical(a, b),
            lax.shift_right_arithmetic(a, b),
            lax.population_count(a),
            lax.clz(a),
            (x - 2.5).astype(dtype),
        )
        return jnp.stack([r.astype(jnp.int32) for r in results])

    want = [
        x + y,
        x * y,
        x << y,
        x >> y,
        (x - (x >> (bits - 1) << bits)) >> y,
        [int(v).bit_count() for v in x],
        [bits - int(v).bit_length() for v in x],
        np.clip(np.trunc(x - 2.5), ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max),
    ]
    got = balun.jit(f, device)(x.astype(np.int32), y.astype(np.int32))
    assert_array_equal(np.asarray(got), wrap(np.array(want)))


def test_four_bit_integers_pack_into_bytes(device):
    def f(x):
        halves = lax.bitcast_convert_type(x, jnp.int4)
        return halves.astype(jnp.int8), lax.bitcast_convert_type(halves[:, ::-1], jnp.uint8)

    halves, swapped = balun.jit(f, device)(np.array([0x1F, 0x87], np.uint8))
    assert np.asarray(halves).tolist() == [[-1, 1], [7, -8]]
    assert np.asarray(swapped).tolist() == [0xF1, 0x78]


def test_quantized_weights_and_regions(device):
    text = """
    !w = tensor<3x2x!quant.uniform<i4<-7:7>:f32:1, {0.5:1, 0.25}>>
    !q = !quant.uniform<u8:f32, 0.5:100>
    func.func @main(%x: tensor<4x3xf32>) -> (tensor<4x2x!q>, tensor<4x!q>) {
      %w = stablehlo.constant() {value = dense<[[1, -7], [3, 2], [-4, 7]]> : tensor<3x2xi4>}
          : () -> !w
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
          : (tensor<4x3xf32>, !w) -> tensor<4x2xf32>
      %q = stablehlo.uniform_quantize %y : (tensor<4x2xf32>) -> tensor<4x2x!q>
      %zero = stablehlo.constant() {value = dense<100> : tensor<ui8>} : () -> tensor<!q>
      %sum = stablehlo.reduce(%q init: %zero) across dimensions = [1]
          : (tensor<4x2x!q>, tensor<!q>) -> tensor<4x!q>
        reducer(%a: tensor<!q>, %b: tensor<!q>) {
          %c = stablehlo.maximum %b, %b : tensor<!q>
          %d = stablehlo.add %a, %c : tensor<!q>
          stablehlo.return %d : tensor<!q>
        }
      return %q, %sum : tensor<4x2x!q>, tensor<4x!q>
    }"""
    x = np.array([[1, 2, 3], [-3, 1, 0], [0, 100, 0], [5, -1, 2]], np.float32)
    weights = (np.array([[1, -7], [3, 2], [-4, 7]]) - [1, 0]) * [0.5, 0.25]
    want = np.clip(np.round(x @ weights / 0.5 + 100), 0, 255)

    stored, total = run_text(device, text, x)
    assert_array_equal(stored, want)
    assert_array_equal(total, np.clip(want.sum(1) - 100, 0, 255))


def test_a_narrow_result_is_not_passed_off_as_bytes():
    with pytest.raises(balun.Error, match="float8_e5m2 cannot be an argument or a result"):
        balun.compile(lambda x: x.astype(jnp.float8_e5m2), np.float32(1))
