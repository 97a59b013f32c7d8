"""What JAX has already lowered: exports, Lowered objects and bytecode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import balun
from balun._trace import whole_text

X = np.random.default_rng(0).standard_normal((12, 4)).astype(np.float32)
SYMBOLIC = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2*n, 4"), X.dtype)


def whiten(x, *, floor):
    factor = jnp.linalg.cholesky(x.T @ x + floor * jnp.eye(4))
    return {"white": jnp.linalg.solve(factor, x.T), "tones": jnp.fft.rfft(x)}


def pairs(x):
    return x.reshape(2, -1).mean(1) + jnp.sort(x, 0)[0, 0]


def assert_close(got, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5), got, expected)


@pytest.mark.parametrize("platforms", [["cpu"], ["cuda"], ["tpu"], ["cuda", "cpu", "tpu"]], ids=str)
def test_an_export_and_its_bytes(device, platforms):
    exported = jax.export.export(jax.jit(whiten), platforms=platforms)(X, floor=np.float32(1))
    for source in (exported, exported.serialize()):
        assert_close(balun.compile(source, device=device)(X, floor=0.5), whiten(X, floor=0.5))


def test_a_lowered_function_keeps_its_unused_arguments(device):
    lowered = jax.jit(lambda unused, p: whiten(p["x"], floor=p["floor"])).lower(
        X[0], {"x": X, "floor": 1.0}
    )
    engine = balun.compile(lowered, device=device)
    assert_close(engine(X[0], {"x": X, "floor": 0.5}), whiten(X, floor=0.5))


def test_a_lowered_function_keeps_the_arrays_that_it_closes_over(device):
    ramp, keys = np.arange(5000, dtype=np.float32), jax.random.split(jax.random.key(0), 5000)

    def fn(unused, x):
        return x * ramp + jax.random.key_data(keys)[:, 0] % 7

    assert_close(balun.compile(jax.jit(fn).lower(X, 1.0), device=device)(X, 2.0), fn(X, 2.0))


def test_the_text_that_names_a_checkpoint_has_the_constants_in_it():
    def text(last):
        table = np.append(np.zeros(5000, np.float32), np.float32(last))
        return whole_text(jax.jit(lambda x: x * table), 1.0)

    assert text(1) == text(1) != text(2)


def test_bytecode(device):
    bytecode = jax.export.export(jax.jit(pairs))(X).mlir_module_serialized
    assert_close(balun.compile(bytecode, device=device)(X), pairs(X))


@pytest.mark.parametrize("form", [lambda e: e, lambda e: e.mlir_module_serialized,
                                  lambda e: e.mlir_module()],
                         ids=["export", "bytecode", "text"])  # fmt: skip
def test_examples_fix_symbolic_dimensions(device, form):
    source = form(jax.export.export(jax.jit(pairs))(SYMBOLIC))
    for x in (X, X[:2]):
        assert_close(balun.compile(source, x, device=device)(x), pairs(x))
    with pytest.raises(balun.Error, match="the examples do not fit"):
        balun.compile(source, X[:3], device=device)
    with pytest.raises(balun.Error, match=r"a dynamic shape|has length 2\*n"):
        balun.compile(source, device=device)


def test_damaged_bytes_are_refused():
    exported = jax.export.export(jax.jit(pairs))(X)
    for data in (exported.mlir_module_serialized[:60], b"\xff" * 8 + exported.serialize()):
        with pytest.raises(balun.Error, match="cannot read"):
            balun.compile(data)


def test_random_keys_in_a_lowered_and_along_a_bounded_axis(device):
    keys, draw = jax.random.split(jax.random.key(0), 4), jax.vmap(jax.random.bits)
    lowered = jax.jit(lambda unused, keys: draw(keys)).lower(keys, keys)
    np.testing.assert_array_equal(balun.compile(lowered, device=device)(keys, keys), draw(keys))

    some = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), keys.dtype)
    engine = balun.compile(draw, some, bounds={"n": 9}, device=device)
    np.testing.assert_array_equal(engine(keys), draw(keys))


def test_a_lowered_that_calls_an_engine_is_refused():
    with pytest.raises(balun.Error, match="calls an engine of Balun's"):
        balun.compile(jax.jit(balun.jit(jnp.sin)).lower(1.0))
