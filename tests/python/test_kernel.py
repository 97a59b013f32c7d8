"""balun.kernel: a piece of JAX as exactly one kernel."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import balun

X = np.random.default_rng(0).standard_normal((48, 256)).astype(np.float32)


def denoise(x):
    spectrum = jnp.fft.rfft(x)
    power = jnp.abs(spectrum) ** 2
    return jnp.fft.irfft(spectrum * power / (power + power.mean(-1, keepdims=True)))


def standardize(x):
    centred = x - x.mean(1, keepdims=True)
    spread = jnp.sqrt((centred**2).mean(1))
    return centred / spread[:, None], spread


def smooth(x):
    return jax.lax.scan(lambda y, row: (0.5 * y + row,) * 2, x[0], x)[1]


def assert_close(got, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4), got, expected)


@pytest.mark.parametrize("fn", [denoise, standardize, smooth, lambda x: x - x.mean(), lambda x: x])
def test_alone_it_is_like_jit(device, fn):
    piece = balun.kernel(fn, device)
    assert_close(piece(X), fn(X))
    assert len(piece.engines[0].kernels) == 1


@pytest.mark.parametrize(
    ("fn", "tile", "groups"),
    [(denoise, (4, 256), 12), (standardize, (5, 256), 10), (jnp.sin, (7, 100), 21)],
)
def test_tile_sizes_set_the_work_groups(device, fn, tile, groups):
    piece = balun.kernel(fn, device, tile=tile)
    assert_close(piece(X), fn(X))
    assert [kernel.groups for kernel in piece.engines[0].kernels] == [groups]


def test_inside_a_function_nothing_joins_it_or_leaves_it(device):
    def outer(x, wrap):
        y, spread = wrap(standardize)(jnp.tanh(x))
        z = wrap(lambda y: wrap(jnp.cos)(y) * 2)(y)
        return wrap(standardize)(z)[0] + spread[:, None], z

    engine = balun.compile(lambda x: outer(x, balun.kernel), X, device=device)
    assert_close(engine(X), outer(X, lambda fn: fn))
    holds = [
        {op for op in ("tanh", "sqrt", "cosine") if op in k.explanation} for k in engine.kernels
    ]
    assert holds == [{"tanh"}, {"sqrt"}, {"cosine"}, {"sqrt"}, set()]


def test_under_jaxs_transformations(device):
    piece = balun.kernel(jnp.sin, tile=(64,))
    engine = balun.compile(jax.vmap(piece), X, device=device)
    assert_close(engine(X), np.sin(X))
    assert [kernel.groups % 4 for kernel in engine.kernels] == [0]
    assert_close(jax.jit(jax.value_and_grad(lambda x: piece(x)[3]))(X[0])[1][3], np.cos(X[0, 3]))


def test_constant_operands_and_saving(device, tmp_path):
    def fn(x):
        return balun.kernel(denoise)(x) * balun.kernel(jnp.exp)(jnp.arange(256.0) / 256)

    balun.compile(fn, X[:7], device=device).save(tmp_path / "engine")
    engine = balun.load(tmp_path / "engine", device)
    assert_close(engine(X[:7]), denoise(X[:7]) * np.exp(np.arange(256) / 256))


@pytest.mark.parametrize(
    ("fn", "shape", "message"),
    [
        (balun.kernel(denoise), (1 << 20,), r"local memory; the largest, \w+ test_kernel.py:\d+"),
        (balun.kernel(lambda x: (x + 1, x.sum(0))), X.shape, "results 0 and 1 cannot share"),
        (balun.kernel(jnp.sin, tile=(4,)), X.shape, r"tile has 1 sizes.*\[48, 256\]"),
        (
            lambda x: jax.lax.fori_loop(0, 9, lambda _, y: balun.kernel(jnp.sin)(y), x),
            X.shape,
            "a kernel inside a loop",
        ),
    ],
)
def test_it_says_why_not(device, fn, shape, message):
    with pytest.raises(balun.Error, match=message):
        balun.compile(fn, jax.ShapeDtypeStruct(shape, X.dtype), device=device)
