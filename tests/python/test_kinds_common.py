"""What the tests of each kind of work share: seeded inputs, a runner and measures of error.

Tolerances are multiples of `eps`, the spacing of the result's type at 1. Oracles compute in
float64 from the very inputs that Balun gets, so rounding the inputs adds no error.
"""

import jax
import jax.numpy as jnp
import numpy as np

import balun

F16, BF16, F32, F64 = np.float16, jnp.bfloat16, np.float32, np.float64
C64, C128 = np.complex64, np.complex128


def name(value):
    """A short test id for a type, a shape or a function."""
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return getattr(value, "__name__", None)


def noise(shape, dtype=F32, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape)
    if np.dtype(dtype).kind == "c":
        x = (x + 1j * rng.normal(size=shape)) / np.sqrt(2)
    return np.asarray(x).astype(dtype)


def wide(x):
    return np.asarray(x).astype(C128 if np.iscomplexobj(x) else F64)


def eps(dtype):
    return float(jnp.finfo(dtype).eps)


def precision_of(*args):
    """A context in which JAX keeps 64-bit types, if any argument has one."""
    return jax.enable_x64(any(x.dtype in (F64, C128, np.int64, np.uint64) for x in args))


def run(device, fn, *args):
    """Compiles and runs `fn`, and gives NumPy arrays of the shapes and types that JAX promises."""
    with precision_of(*args):
        promised = jax.eval_shape(fn, *args)
        results = jax.tree.map(np.asarray, balun.compile(fn, *args, device=device)(*args))

    for got, want in zip(jax.tree.leaves(results), jax.tree.leaves(promised), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
    return results


def assert_within(got, want, bound, what="result"):
    """Each element is within `bound`, a number or an array. A NaN never is."""
    assert got.shape == np.shape(want), what
    error = np.abs(wide(got) - want)
    wrong = np.argwhere(~(error <= bound))
    if len(wrong):
        at = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{what}: {len(wrong)} of {got.size} are off; at {at} got {got[at]}, expected "
            f"{np.asarray(want)[at]} within {np.broadcast_to(bound, got.shape)[at]:.3g}"
        )


def assert_near(got, want, roundings, what="result"):
    """Each element is within so many eps of the largest one expected."""
    assert_within(got, want, roundings * eps(got.dtype) * np.abs(want).max(initial=0), what)


def sum_bound(dtype, magnitudes):
    """The error allowed to a sum of terms whose absolute values add up to `magnitudes`.

    Roundings of random sign grow as the root of their number, and so does a partial sum of terms
    of random sign: together they stay below eps times `magnitudes`, in any order. Short sums have
    no such averaging, hence the factor of four.
    """
    return 4 * eps(dtype) * magnitudes


def assert_transform(got, want, points, what="transform"):
    """As accurate as a good FFT of `points` points.

    Its relative RMS error is near 0.3 eps sqrt(log2 n) (Schatzman, 1996). Bluestein's method,
    three longer transforms in a row, has two or three times that. No single error may stand out.
    """
    rms = np.sqrt(np.mean(np.abs(want) ** 2))
    allowed = eps(got.dtype) * np.sqrt(max(np.log2(points), 1))
    assert_within(got, want, 8 * allowed * rms, what)

    error = np.sqrt(np.mean(np.abs(wide(got) - want) ** 2)) / rms
    assert error <= allowed, f"{what}: RMS error of {error / eps(got.dtype):.2f} eps"
