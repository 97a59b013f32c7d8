"""What JAX lowers in ways of its own: library calls, special functions and pooling's gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax

import balun
from test_kinds_common import C64, F32, F64, assert_near, eps, name, noise, run, wide


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def factorizations(a):
    square = a[:, :4]
    gram = adjoint(a) @ a
    values, vectors = lax.linalg.eigh(square, lower=False, symmetrize_input=False)[::-1]
    return (
        jnp.linalg.cholesky(gram),
        jnp.linalg.cholesky(-gram),
        *lax.linalg.lu(a),
        *jnp.linalg.qr(a),
        values,
        jnp.abs(vectors),
        jnp.linalg.solve(gram, square),
        lax.linalg.triangular_solve(gram, a, transpose_a=True, conjugate_a=True),
    )


@pytest.mark.parametrize(("platform", "dtype"), [("cpu", F32), ("cpu", C64), ("cuda", C64)])
def test_library_calls(device, platform, dtype):
    a = noise((3, 7, 4), dtype)
    a[:, range(4), range(4)] = a[:, range(4), range(4)].real
    text = jax.jit(factorizations).trace(a).lower(lowering_platforms=(platform,)).as_text()
    assert "potrf_ffi" in text

    with jax.default_device(jax.devices("cpu")[0]):
        expected = factorizations(a)
    for got, want in zip(balun.compile(text, device=device)(a), expected, strict=True):
        np.testing.assert_allclose(np.asarray(got), want, rtol=1e-4, atol=1e-4)


def test_large_eigh_leaves_jax_as_it_was(device):
    a = noise((260, 260))
    a += a.T
    assert_near(run(device, jnp.linalg.eigvalsh, a), np.linalg.eigvalsh(wide(a)), 4 * 260)

    traced = jax.jit(jnp.linalg.eigvalsh).trace(a)
    assert "stablehlo.while" in traced.lower(lowering_platforms=("tpu",)).as_text()


def test_singular_values_and_pseudoinverse(device):
    a = noise((8, 4), C64)
    values, inverse = run(device, lambda a: (jnp.linalg.svdvals(a), jnp.linalg.pinv(a)), a)
    assert_near(values, np.linalg.svdvals(wide(a)), 32)
    assert_near(inverse, np.linalg.pinv(wide(a)), 64)


@pytest.mark.parametrize("dtype", [F32, F64], ids=name)
@pytest.mark.parametrize(
    ("function", "oracle"),
    [
        (lax.lgamma, scipy.special.gammaln),
        (lax.digamma, scipy.special.digamma),
        (lax.bessel_i1e, scipy.special.i1e),
    ],
    ids=name,
)
def test_special_functions(device, function, oracle, dtype):
    # Near a negative pole SciPy's digamma loses digits, so the grid stays clear of them.
    grid = np.arange(-60, 60, 0.2) + 0.1
    x = np.concatenate([grid, np.logspace(-30, 30, 200), [1, 2, 20, np.inf, np.nan]]).astype(dtype)
    np.testing.assert_allclose(
        run(device, function, x), oracle(wide(x)), rtol=eps(dtype) + 32 * eps(F64), atol=2e-14
    )


@pytest.mark.parametrize("padding", ["VALID", "SAME"])
def test_gradient_of_pooling(device, padding):
    def loss(x):
        return (lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 4), (1, 2, 1), padding) ** 2).sum()

    x = np.round(3 * noise((2, 10, 9)))
    np.testing.assert_array_equal(run(device, jax.grad(loss), x), jax.grad(loss)(x))
