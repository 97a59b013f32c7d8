"""balun.verify, on a primitive that is lowered wrongly for Balun alone."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import Primitive
from jax.interpreters import mlir

import balun

X = np.arange(1, 13, dtype=np.float32).reshape(3, 4)

flawed_p = Primitive("flawed")
flawed_p.def_impl(lambda x, wrong: x)
flawed_p.def_abstract_eval(lambda x, wrong: x)
mlir.register_lowering(flawed_p, lambda ctx, x, wrong: [x])
mlir.register_lowering(
    flawed_p,
    mlir.lower_fun(lambda x, wrong: x.at[1, 2].set(wrong), multiple_results=False),
    platform="tpu",
)


def test_agreement_gives_the_error(device):
    def fn(p, n):
        y = jnp.fft.fft(jax.nn.relu(p["x"] - 3)) / 3
        return {"y": y, "nan": jnp.log(p["x"] - 2), "n": n + y.real.argmax(), "none": y[:0]}

    assert 0 <= balun.verify(fn, {"x": X}, 2, device=device) < 1e-6


@pytest.mark.parametrize(("dtype", "wrong"), [("float32", 15), ("float32", np.nan), ("int32", 15)])
def test_the_first_op_that_parts_is_named(device, dtype, wrong):
    @jax.jit
    def inner(x):
        return flawed_p.bind(x * 2, wrong=wrong)

    def fn(x):
        for _ in range(20):  # more steps than one engine takes
            x = x + 1 - 1
        return x, jnp.cumsum(balun.jit(inner)(x)) + 1

    with pytest.raises(balun.Mismatch, match=r"result\[1\] differs.* flawed, .*\[1, 2\]") as caught:
        balun.verify(fn, X.astype(dtype), device=device)
    error = caught.value
    assert f"test_verify.py:{inspect.getsourcelines(inner)[1] + 2}:" in error.source
    assert (error.op, error.difference.index, error.difference.expected) == ("flawed", (1, 2), 14)
    np.testing.assert_equal(error.difference.got, wrong)


def test_tolerance(device):
    def fn(x):
        return flawed_p.bind(x, wrong=7.12)

    assert balun.verify(fn, X, device=device, tolerance=0.02) == pytest.approx(0.01, rel=1e-3)
    with pytest.raises(balun.Mismatch, match=r"is 7\.12 in Balun and 7\.0 in JAX"):
        balun.verify(fn, X, device=device)


@pytest.mark.parametrize("gain", [3, jnp.asarray(3)], ids=["python", "weak_array"])
def test_a_weakly_typed_argument_stays_so(device, gain):
    assert balun.verify(lambda x, g: x * g, np.arange(100, dtype=np.int8), gain, device=device) == 0


@pytest.mark.parametrize("narrow", [jnp.float8_e4m3fn, jnp.uint4])
def test_the_search_passes_through_narrow_types(device, narrow):
    def fn(x):
        return flawed_p.bind(x.astype(narrow).astype(np.float32), wrong=0)

    with pytest.raises(balun.Mismatch, match="first part at flawed"):
        balun.verify(fn, X, device=device)
