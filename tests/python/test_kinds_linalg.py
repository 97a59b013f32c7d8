"""Factorizations and solves against LAPACK in float64, at sizes on both sides of each change of
method.

A stable method leaves a residual of a few eps times a slowly growing function of n, here
4 sqrt(n) + 4. The matrices have a condition number of 4, so that a solution is within four times
that. Factors that are not unique are checked by the properties that define them.
"""

import itertools

import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
import scipy.linalg
from jax import lax

from test_kinds_common import C64, C128, F32, F64, assert_near, name, noise, run, wide

CONDITION = 4

SIZES = [
    (F32, (3,), 1),
    (C64, (), 2),
    (C64, (37,), 4),
    (F32, (2, 3), 5),
    pytest.param(C64, (19,), 6, marks=pytest.mark.large),
    pytest.param(F32, (), 7, marks=pytest.mark.large),
    (C64, (19,), 8),
    (F32, (33,), 9),
    (F64, (3,), 12),
    pytest.param(C64, (), 13, marks=pytest.mark.large),
    (F32, (19,), 16),
    (C128, (2,), 17),
    pytest.param(C64, (5,), 32, marks=pytest.mark.large),
    (F32, (), 33),
    pytest.param(C64, (3,), 64, marks=pytest.mark.large),
    (C64, (2,), 70),
]
every_size = pytest.mark.parametrize(("dtype", "batch", "n"), SIZES, ids=name)
small_and_large = pytest.mark.parametrize("n", [3, 20, 43])


def stable(n):
    return 4 * np.sqrt(n) + 4


def adjoint(a):
    return a.conj().mT


def unitary(dtype, batch, n, seed=0):
    return np.linalg.qr(wide(noise((*batch, n, n), dtype, seed))).Q


def general(dtype, batch, n):
    u, v = unitary(dtype, batch, n), unitary(dtype, batch, n, seed=1)
    return (u * np.linspace(1, CONDITION, n) @ v).astype(dtype)


def hermitian(dtype, batch, eigenvalues):
    u = unitary(dtype, batch, len(eigenvalues))
    a = u * eigenvalues @ adjoint(u)
    return ((a + adjoint(a)) / 2).astype(dtype)


def positive(dtype, batch, n):
    return hermitian(dtype, batch, np.linspace(1, CONDITION, n))


def assert_product(factors, want, what, scale=1):
    n = max(want.shape[-2:])
    product = wide(factors[0]) @ wide(factors[1])
    dtype = np.result_type(*factors)
    assert_near(product.astype(dtype), wide(want), 2 * stable(n) * scale, what)


def assert_orthonormal(q):
    identity = np.broadcast_to(np.eye(q.shape[-1]), (*q.shape[:-2], q.shape[-1], q.shape[-1]))
    assert_product((adjoint(q), q), identity, "orthogonality")


def assert_qr(a, q, r, scale=1):
    assert not np.tril(r, -1).any()
    assert_orthonormal(q)
    assert_product((q, r), a, "QR", scale)


def assert_eigh(a, values, vectors, scale=1):
    assert_near(values, np.linalg.eigvalsh(wide(a)), stable(a.shape[-1]), "eigenvalues")
    assert (np.diff(values) >= 0).all()
    assert_orthonormal(vectors)
    assert_product((vectors * values[..., None, :], adjoint(vectors)), a, "eigenvectors", scale)


def check_cholesky(device, dtype, batch, n):
    a = positive(dtype, batch, n)
    got = run(device, jnp.linalg.cholesky, a)

    assert not np.triu(got, 1).any()
    assert_near(got, np.linalg.cholesky(wide(a)), stable(n))


def check_solve(device, dtype, batch, n):
    a, b = general(dtype, batch, n), noise((*batch, n, 3), dtype)
    x, (sign, log) = run(device, lambda a, b: (jnp.linalg.solve(a, b), jnp.linalg.slogdet(a)), a, b)

    assert_near(x, np.linalg.solve(wide(a), wide(b)), CONDITION * stable(n), "solution")
    want = np.linalg.slogdet(wide(a))
    assert_near(sign, want.sign, CONDITION * stable(n), "sign")
    assert_near(log + 1, want.logabsdet + 1, CONDITION * stable(n), "logarithm")


def check_qr(device, dtype, batch, n):
    a = general(dtype, batch, n)
    assert_qr(a, *run(device, jnp.linalg.qr, a))


def check_eigh(device, dtype, batch, n):
    a = hermitian(dtype, batch, np.linspace(-1, 2, n))
    assert_eigh(a, *run(device, jnp.linalg.eigh, a))


@every_size
@pytest.mark.parametrize("check", [check_cholesky, check_solve, check_qr, check_eigh], ids=name)
def test_sizes(device, check, dtype, batch, n):
    check(device, dtype, batch, n)


@pytest.mark.parametrize("check", [check_cholesky, check_solve, check_qr], ids=name)
def test_panels_within_panels(device, check):
    check(device, F32, (), 530)


@pytest.mark.parametrize(("dtype", "n"), [(C64, 3), (F32, 8), (C64, 12)], ids=name)
def test_inverse_and_determinant(device, dtype, n):
    a = general(dtype, (5,), n)
    inverse, determinant = run(device, lambda a: (jnp.linalg.inv(a), jnp.linalg.det(a)), a)

    assert_near(inverse, np.linalg.inv(wide(a)), CONDITION * stable(n))
    assert_near(determinant, np.linalg.det(wide(a)), CONDITION * stable(n))


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (20, 9), (9, 20), (70, 41), (41, 70)], ids=name)
def test_rectangular(device, shape):
    """Pivots are those of LAPACK, so the factors are too."""
    a = noise(shape)
    (p, lower, upper), thin, full = run(
        device,
        lambda a: (jax.scipy.linalg.lu(a), jnp.linalg.qr(a), jnp.linalg.qr(a, "complete")),
        a,
    )

    assert np.array_equal(p, scipy.linalg.lu(wide(a))[0])
    assert_product((p @ lower, upper), a, "LU")
    assert_qr(a, *thin)
    assert_qr(a, *full)


@pytest.mark.parametrize(("dtype", "n"), [(C64, 3), (F32, 9), (C64, 33)], ids=name)
@pytest.mark.parametrize("left", [True, False])
def test_triangular_solve(device, dtype, n, left):
    """What a variant must not read is NaN."""
    variants = list(itertools.product([True, False], ["N", "T", "C", "conjugate"]))
    b = noise((2, n, 5) if left else (2, 5, n), dtype)
    full = (noise((2, n, n), dtype, seed=1) / n + 2 * np.eye(n)).astype(dtype)

    triangles, options, wanted = [], [], []
    for i, (lower, form) in enumerate(variants):
        unit, transpose, conjugate = i % 3 == 0, form in "TC", form in ("C", "conjugate")
        read = np.tri(n, k=-unit, dtype=bool)
        read = read if lower else read.T
        triangles.append(np.where(read, full, np.nan))
        options.append(
            {"lower": lower, "transpose_a": transpose, "conjugate_a": conjugate}
            | {"unit_diagonal": unit, "left_side": left}
        )
        a = wide(full) * read + unit * np.eye(n)
        a = a.mT if transpose else a
        inverse = np.linalg.inv(a.conj() if conjugate else a)
        wanted.append(inverse @ b if left else b @ inverse)

    def solve(b, *triangles):
        pairs = zip(triangles, options, strict=True)
        return [lax.linalg.triangular_solve(a, b, **how) for a, how in pairs]

    for got, want, how in zip(run(device, solve, b, *triangles), wanted, options, strict=True):
        assert_near(got, want, stable(n), str(how))


@small_and_large
def test_cholesky_of_a_bad_matrix_is_nan_and_spares_the_others(device, n):
    a = positive(F32, (6,), n)
    a[0, -1, -1], a[1], a[2, 1, 1] = -1, 0, np.nan
    a[4], a[5] = a[4] * 1e30, a[5] * 1e-30
    got = run(device, jnp.linalg.cholesky, a)

    for i in range(3):
        assert np.isnan(got[i][np.tril_indices(n)]).all(), i
    for i in range(3, 6):
        assert_near(got[i], np.linalg.cholesky(wide(a[i])), stable(n), f"matrix {i}")


@small_and_large
@pytest.mark.parametrize("dtype", [F32, C64], ids=name)
def test_solve_of_hard_matrices(device, dtype, n):
    a, b = general(dtype, (6,), n), noise((6, n, 1), dtype)
    a[0, :, 1], a[1, 1, 1] = 0, np.nan
    a[2], a[3], a[4] = np.eye(n)[::-1], a[3] * 1e25, a[4] * 1e-25
    x, (sign, log) = run(device, lambda a, b: (jnp.linalg.solve(a, b), jnp.linalg.slogdet(a)), a, b)

    assert (sign[0], log[0]) == (0, -np.inf)
    assert not np.isfinite(x[0]).all()
    assert np.isnan(x[1]).any()
    for i in range(2, 6):
        want = np.linalg.solve(wide(a[i]), wide(b[i]))
        assert_near(x[i], want, CONDITION * stable(n), f"matrix {i}")


@small_and_large
def test_qr_of_hard_matrices(device, n):
    a = general(C64, (7,), n)
    a[0, 1, 1], a[1], a[2], a[3], a[4, :, 0] = np.nan, 0, 1, np.eye(n), 0
    a[5], a[6] = a[5] * 1e25, a[6] * 1e-25
    q, r = run(device, jnp.linalg.qr, a)

    assert np.isnan(r[0]).any()
    for i in range(1, 7):
        # Errors go with a column's norm, and in the matrix of ones they gather in one element.
        assert_qr(a[i], q[i], r[i], scale=np.sqrt(n) if i == 2 else 1)


@small_and_large
@pytest.mark.parametrize("dtype", [F32, C64], ids=name)
def test_eigh_of_hard_matrices(device, dtype, n):
    a = positive(dtype, (9,), n)
    a[0, 1, 1], a[1], a[2], a[3] = np.nan, 0, 1, np.diag(np.arange(n, 0, -1))
    a[4] = hermitian(dtype, (), np.arange(n) // (n - 1) + 1.0)
    a[5] = hermitian(dtype, (), np.logspace(-12, 0, n))
    a[6] = np.eye(n, k=1) + np.eye(n, k=-1)
    a[7], a[8] = a[7] * 1e25, a[8] * 1e-25
    values, vectors = run(device, jnp.linalg.eigh, a)

    assert np.isnan(values[0]).any()
    for i in range(1, 9):
        # Errors go with the norm, which the matrix of ones has n times its largest element.
        assert_eigh(a[i], values[i], vectors[i], scale=np.sqrt(n) if i == 2 else 1)


@pytest.mark.parametrize(("dtype", "n"), [(F64, 8), (F32, 50), (F64, 27)], ids=name)
def test_eigh_of_graded_and_clustered_spectra(device, dtype, n):
    k, graded = np.arange(n), np.geomspace(np.finfo(dtype).eps, 1, n)
    spectra = [graded, 1 + graded, (-1) ** k * (1 + graded), k % 2, k % 4, k == 0]
    a = [hermitian(dtype, (), values) for values in spectra] + [scipy.linalg.hilbert(n)]
    glue = np.where(k[1:] % 21, 1, 1e-7)  # joins copies of Wilkinson's matrix
    a.append(np.diag(np.abs(k % 21 - 10)) + np.diag(glue, 1) + np.diag(glue, -1))
    a = np.array(a, dtype)

    for matrix, values, vectors in zip(a, *run(device, jnp.linalg.eigh, a), strict=True):
        assert_eigh(matrix, values, vectors)


def test_eigh_resolves_a_weak_block_beside_a_strong_one(device):
    weak = positive(F32, (), 5)
    values = run(device, jnp.linalg.eigvalsh, scipy.linalg.block_diag(weak, F32(1e9)))

    assert_near(values[:5], np.linalg.eigvalsh(wide(weak)), stable(5))


def test_eigh_reads_one_triangle(device):
    a = noise((5, 5), C64)

    def eigenvalues(a):
        return [jnp.linalg.eigh(a, side, symmetrize_input=False)[0] for side in "LU"]

    for got, side in zip(run(device, eigenvalues, a), "LU", strict=True):
        assert_near(got, np.linalg.eigvalsh(wide(a), side), stable(5), side)
