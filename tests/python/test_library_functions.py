"""Every public function of JAX's linalg, fft and signal modules against NumPy's and SciPy's.

A case is written once, as a function of the module to call. Each table is compiled as one program,
which then runs on ordinary and on awkward inputs. Sizes are small: test_kinds_*.py has the others.
"""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal

import balun
from test_kinds_common import C64, F32, assert_within, eps, name, noise, wide

ROUNDINGS = 128  # of the largest value or of 1, for matrices whose condition number is below 10


def hermitian(a):
    return a.conj().T @ a


def eigh(m, a):
    values, vectors = m.eigh(hermitian(a))
    return values, (vectors * values) @ vectors.conj().T, hermitian(vectors)


def qr(m, a):
    q, r = m.qr(a)
    return q @ r, hermitian(q), abs(r[:1]), r[1:, :1]


def svd(m, a):
    u, s, vh = m.svd(a, full_matrices=False)
    return s, (u * s) @ vh, hermitian(vh)


def lstsq(m, a, b):
    solution, _, rank, values = m.lstsq(a, b, rcond=1e-5)
    return solution, rank, values


# `a` is square, and `b` is as tall. Factors are compared in forms that do not depend on signs.
LINALG = {
    "cholesky": lambda m, a, b: (m.cholesky(hermitian(a)), m.cholesky(hermitian(a), upper=True)),
    "cond": lambda m, a, b: (m.cond(a), m.cond(a, 1)),
    "cross": lambda m, a, b: m.cross(a[:3].T, a[1:].T),
    "det": lambda m, a, b: [m.det(a[:n, :n]) for n in (2, 3, 4)],
    "diagonal": lambda m, a, b: m.diagonal(a, offset=1),
    "eigh": lambda m, a, b: eigh(m, a),
    "eigvalsh": lambda m, a, b: m.eigvalsh(hermitian(a)),
    "inv": lambda m, a, b: m.inv(a),
    "lstsq": lambda m, a, b: lstsq(m, a, b),
    "matmul": lambda m, a, b: m.matmul(a, b),
    "matrix_norm": lambda m, a, b: [m.matrix_norm(a, ord=p) for p in ("fro", "nuc", 2, 1, np.inf)],
    "matrix_power": lambda m, a, b: (m.matrix_power(a, 5), m.matrix_power(a, 0)),
    "matrix_rank": lambda m, a, b: m.matrix_rank(a, rtol=1e-5),
    "matrix_transpose": lambda m, a, b: m.matrix_transpose(a),
    "multi_dot": lambda m, a, b: m.multi_dot([b.T, a, a, b]),
    "norm": lambda m, a, b: (m.norm(a), m.norm(a, 3, axis=0), m.norm(a, 0, axis=1)),
    "outer": lambda m, a, b: m.outer(a.ravel(), b.ravel()),
    "pinv": lambda m, a, b: m.pinv(a, rtol=1e-5),
    "qr": lambda m, a, b: qr(m, a),
    "slogdet": lambda m, a, b: m.slogdet(a),
    "solve": lambda m, a, b: m.solve(a, b),
    "svd": lambda m, a, b: svd(m, a),
    "svdvals": lambda m, a, b: m.svdvals(a),
    "tensordot": lambda m, a, b: m.tensordot(a, b, axes=(0, 0)),
    "tensorinv": lambda m, a, b: m.tensorinv(a[:, None], 2),
    "tensorsolve": lambda m, a, b: m.tensorsolve(a[:, None], b[:, :1]),
    "trace": lambda m, a, b: m.trace(a),
    "vecdot": lambda m, a, b: m.vecdot(a, b[:, 0]),
    "vector_norm": lambda m, a, b: (m.vector_norm(a, axis=1), m.vector_norm(a, ord=np.inf)),
}

# `x` is a complex batch of matrices.
FFT = {
    "fft": lambda m, x: m.fft(x, 14),
    "fft2": lambda m, x: m.fft2(x),
    "fftfreq": lambda m, x: x * m.fftfreq(9, 0.5),
    "fftn": lambda m, x: m.fftn(x, (4, 8), (1, 2), "ortho"),
    "fftshift": lambda m, x: m.fftshift(x),
    "hfft": lambda m, x: (m.hfft(x), m.hfft(x, 11)),
    "ifft": lambda m, x: m.ifft(x, axis=1, norm="forward"),
    "ifft2": lambda m, x: m.ifft2(x),
    "ifftn": lambda m, x: m.ifftn(x, axes=(2, 1)),
    "ifftshift": lambda m, x: m.ifftshift(x, 2),
    "ihfft": lambda m, x: m.ihfft(x.real),
    "irfft": lambda m, x: m.irfft(x, 7, axis=1),
    "irfft2": lambda m, x: m.irfft2(x),
    "irfftn": lambda m, x: m.irfftn(x, (5, 11), (1, 2)),
    "rfft": lambda m, x: m.rfft(x.real, 6),
    "rfft2": lambda m, x: m.rfft2(x.real),
    "rfftfreq": lambda m, x: x * m.rfftfreq(16, 0.5),
    "rfftn": lambda m, x: m.rfftn(x.real, axes=(2, 1)),
}

MODES = "full", "same", "valid"

# `x` has rows of samples, and `h` is a small kernel.
SIGNAL = {
    "convolve": lambda m, x, h: [m.convolve(x, h, mode, "direct") for mode in MODES],
    "convolve2d": lambda m, x, h: [m.convolve2d(x, h, mode) for mode in MODES],
    "correlate": lambda m, x, h: [m.correlate(x, h, mode, "direct") for mode in MODES],
    "correlate2d": lambda m, x, h: [m.correlate2d(x, h, mode) for mode in MODES],
    "csd": lambda m, x, h: m.csd(x, x[:, ::-1], 2.0, nperseg=16),
    "detrend": lambda m, x, h: (m.detrend(x, type="constant"), m.detrend(x, bp=[20])),
    "fftconvolve": lambda m, x, h: [m.fftconvolve(x, h, mode) for mode in MODES],
    "istft": lambda m, x, h: m.istft(x.reshape(-1, 8, 6) * (1 + 1j))[1],
    "stft": lambda m, x, h: m.stft(x, nperseg=16, noverlap=12),
    "welch": lambda m, x, h: [m.welch(x, nperseg=16, average=how) for how in ("mean", "median")],
}

TABLES = {
    "linalg": (LINALG, jnp.linalg, np.linalg),
    "fft": (FFT, jnp.fft, np.fft),
    "signal": (SIGNAL, jax.scipy.signal, scipy.signal),
}

# JAX has these only as calls to a library, on CPUs and GPUs.
NOT_LOWERED = {"linalg": {"eig", "eigvals"}}

# How far a NaN spreads in these depends on the algorithm, which may multiply it by a known zero.
SPREAD_NAN = {"cholesky", "inv", "qr", "solve", "tensorinv", "tensorsolve", "hfft", "irfft2"}

# Either JAX or the oracle refuses these cases when the first argument is empty.
NEVER_EMPTY = {
    "linalg": {"cond", "cross", "tensorinv"},
    "fft": set(),
    "signal": SIGNAL.keys() - {"stft", "welch"},
}


def inputs(table, dtype):
    if table == "linalg":
        return noise((4, 4), dtype) / 3 + np.eye(4, dtype=dtype), noise((4, 2), dtype, 1)
    if table == "fft":
        return (noise((2, 5, 9), dtype),)
    return noise((4, 48), dtype), noise((3, 5), dtype, 1)


def program(table, without=frozenset()):
    cases, ours, _ = TABLES[table]
    return lambda *args: {f: case(ours, *args) for f, case in cases.items() if f not in without}


@functools.cache
def engine_for(device, table, dtype):
    return balun.compile(program(table), *inputs(table, dtype), device=device)


def expected(table, function, args):
    """The oracle's results, or None if it refuses these arguments."""
    cases, _, theirs = TABLES[table]
    try:
        with warnings.catch_warnings(action="ignore"):
            return jax.tree.leaves(cases[function](theirs, *map(wide, args)))
    except (np.linalg.LinAlgError, ValueError, IndexError):
        return None


def assert_agree(results, wanted, function, may_spread):
    """Finite in the same places, and close in those."""
    for got, want in zip(jax.tree.leaves(results), wanted, strict=True):
        got, finite = np.asarray(got), np.isfinite(want)
        if may_spread:
            finite &= np.isfinite(got)
        np.testing.assert_array_equal(np.isfinite(got), finite, function, strict=True)

        got, want = np.where(finite, got, 0), np.where(finite, want, 0)
        assert_within(got, want, ROUNDINGS * eps(F32) * np.abs(want).max(initial=1), function)


def check(table, results, args, spreading=()):
    for function, got in results.items():
        wanted = expected(table, function, args)
        if wanted is None:  # there is no answer, and the result must not look like one
            leaves = jax.tree.leaves(got)
            assert not all(np.isfinite(leaf).all() for leaf in leaves), f"{function} is finite"
        else:
            assert_agree(got, wanted, function, function in spreading)


@pytest.mark.parametrize("table", TABLES)
def test_the_tables_are_complete(table):
    cases, ours, _ = TABLES[table]
    public = {function for function in dir(ours) if not function.startswith("_")}
    assert public == cases.keys() | NOT_LOWERED.get(table, set())


@pytest.mark.parametrize("function", sorted(NOT_LOWERED["linalg"]))
def test_what_jax_cannot_lower(function):
    with pytest.raises(NotImplementedError, match="'eig' not found"):
        balun.compile(getattr(jnp.linalg, function), noise((4, 4)))


PROGRAMS = [("linalg", F32), ("linalg", C64), ("fft", C64), ("signal", F32)]


@pytest.mark.parametrize(("table", "dtype"), PROGRAMS, ids=name)
def test_ordinary(device, table, dtype):
    args = inputs(table, dtype)
    check(table, engine_for(device, table, dtype)(*args), args)


@pytest.mark.parametrize(("table", "dtype"), PROGRAMS, ids=name)
def test_nan(device, table, dtype):
    args = inputs(table, dtype)
    args[0].flat[5] = np.nan
    results = engine_for(device, table, dtype)(*args)

    if table == "linalg":
        assert int(results.pop("matrix_rank")) == 0  # no NaN is above the threshold
    if table == "fft":
        assert all(np.isfinite(leaf[1]).all() for leaf in (*results["hfft"], results["irfft2"]))
    check(table, results, args, SPREAD_NAN)


@pytest.mark.parametrize("columns", [1, 4])
@pytest.mark.parametrize("dtype", [F32, C64], ids=name)
def test_singular(device, dtype, columns):
    a, b = inputs("linalg", dtype)
    a[:, -columns:] = 0
    check("linalg", engine_for(device, "linalg", dtype)(a, b), (a, b))


@pytest.mark.parametrize(
    ("table", "dtype", "shapes"),
    [
        ("linalg", F32, [(0, 0), (0, 2)]),
        ("fft", C64, [(0, 5, 9)]),
        ("signal", F32, [(0, 48), (3, 5)]),
    ],
    ids=TABLES,
)
def test_empty(device, table, dtype, shapes):
    args = [noise(shape, dtype) for shape in shapes]
    check(table, balun.jit(program(table, NEVER_EMPTY[table]), device)(*args), args)
