"""Every elementwise op on edge values, and empty shapes, against JAX on the CPU.

Integers, and floats that IEEE 754 rounds correctly, must agree exactly, in the sign of zero too.
XLA flushes subnormal numbers and is less exact than the C library, so NumPy and SciPy in a wider
type judge the transcendental functions.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax
from numpy.testing import assert_array_equal

from test_kinds_common import BF16, C64, F16, F32, F64, eps, name, noise, precision_of, run, wide

FLOATS = [F16, BF16, F32, F64]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def edges(dtype):
    if dtype is np.bool_:
        return np.array([False, True])

    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, -1, -2, -7, 32, 33, 64, 100, info.bits - 1, info.bits]
        values += [info.min, info.min + 1, info.max // 2 + 1, info.max - 1, info.max]
        return np.array(sorted({v for v in values if info.min <= v <= info.max}), dtype)

    info = jnp.finfo(dtype)
    values = [0, 1e-3, 0.5 - eps(dtype) / 4, 0.5, 1, 1.5, 2, 2.5, 3, 20, 100, 300, 40000]
    values += [1 / eps(dtype) + 1, float(info.max), np.inf]
    return np.array([*values, *(-float(v) for v in values), np.nan]).astype(dtype)


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values, indexing="ij")]


def on_cpu(fn, *args):
    with precision_of(*args), jax.default_device(jax.devices("cpu")[0]):
        return jax.tree.map(np.asarray, jax.jit(fn)(*args))


def identical(got, want):
    if got.dtype.kind in "biu":
        return got == want

    tiny = float(jnp.finfo(got.dtype).tiny)
    got, want = wide(got), wide(want)
    equal = (got == want) | ((want == 0) & (np.abs(got) < tiny))
    return (equal & (np.signbit(got) == np.signbit(want))) | (np.isnan(got) & np.isnan(want))


def close(got, want, roundings):
    with np.errstate(all="ignore"):
        rounded = wide(want.astype(got.dtype))
        bound = roundings * eps(got.dtype) * np.abs(want) + float(jnp.finfo(got.dtype).tiny)
        near = np.isfinite(want) & (np.abs(wide(got) - want) <= bound)
        return near | (wide(got) == rounded) | (np.isnan(got) & np.isnan(want))


def assert_all_agree(args, got, want, agree):
    """Reports every op that disagrees, not only the first."""
    faults = []
    for op in got:
        wrong = np.flatnonzero(~agree(got[op], want[op]))
        cases = [
            f"({', '.join(str(x[i]) for x in args)}) is {got[op][i]!s}, not {want[op][i]!s}"
            for i in wrong[:4]
        ]
        faults += [f"{op}, {len(wrong)} wrong: {'; '.join(cases)}"] if cases else []
    assert not faults, "\n".join(faults)


def check_exactly(device, fn, *args):
    assert_all_agree(args, run(device, fn, *args), on_cpu(fn, *args), identical)


def apply(module, unary, binary):
    def fn(x, y):
        results = {op: getattr(module, op)(x) for op in unary.split()}
        return results | {op: getattr(module, op)(x, y) for op in binary.split()}

    return fn


COMPARISONS = "eq ne lt le gt ge min max"


def test_booleans(device):
    fn = apply(lax, "bitwise_not", f"{COMPARISONS} bitwise_and bitwise_or bitwise_xor")
    check_exactly(device, fn, *pairs(edges(np.bool_)))


@pytest.mark.parametrize("dtype", INTEGERS, ids=name)
def test_integers(device, dtype):
    primitives = apply(
        lax,
        "neg sign bitwise_not population_count clz",
        f"{COMPARISONS} add sub mul div rem bitwise_and bitwise_or bitwise_xor "
        "shift_left shift_right_logical shift_right_arithmetic",
    )
    composed = apply(jnp, "abs square", "floor_divide mod power")

    def fn(x, y):
        constants = {"x / 0": lax.div(x, dtype(0)), "x / 8": lax.div(x, dtype(8)), "x % 7": x % 7}
        constants |= {"x << 70": x << 70, "x >> 70": x >> 70, "x + 1 > x": x + 1 > x}
        return primitives(x, y) | composed(x, y) | constants | {"clamp": jnp.clip(x, y, 100)}

    check_exactly(device, fn, *pairs(edges(dtype)))


@pytest.mark.parametrize("dtype", FLOATS, ids=name)
def test_exact_float_ops(device, dtype):
    primitives = apply(
        lax, "neg abs sign floor ceil round is_finite", f"{COMPARISONS} add sub mul rem"
    )
    composed = apply(jnp, "rint trunc isnan isinf signbit", "copysign nextafter")

    def fn(x, y):
        traps = {"x - x": x - x, "x * 0": x * 0, "0 - x": 0 - x, "x == x": x == x}
        traps |= {"not x < y": ~(x < y), "where": jnp.where(x < y, x, y)}
        return primitives(x, y) | composed(x, y) | traps

    check_exactly(device, fn, *pairs(edges(dtype)))


FUNCTIONS = {
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "cbrt": np.cbrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "logistic": scipy.special.expit,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": scipy.special.erf,
    "erfc": np.vectorize(math.erfc),  # SciPy is 9 units off near 1.
    "erf_inv": scipy.special.erfinv,
}


def check_functions(device, unary, binary, x, y, roundings):
    got = run(device, apply(lax, " ".join(unary), " ".join(binary)), x, y)
    with np.errstate(all="ignore"):
        want = {op: f(wide(x)) for op, f in unary.items()}
        want |= {op: f(wide(x), wide(y)) for op, f in binary.items()}
    assert_all_agree((x, y), got, want, lambda got, want: close(got, want, roundings))


@pytest.mark.parametrize("dtype", FLOATS, ids=name)
def test_functions(device, dtype):
    """CUDA's library promises 4 units in the last place or better for each of these."""
    x, y = (
        np.concatenate([edge, (noise(1000, seed=seed) ** 3).astype(dtype)])
        for seed, edge in enumerate(pairs(edges(dtype)))
    )
    binary = {"div": np.divide, "pow": np.power, "atan2": np.arctan2}
    check_functions(device, FUNCTIONS, binary, x, y, roundings=4)

    # CHLO defines it through exp(x - log 2), and that difference is rounded.
    check_functions(device, {"sinh": np.sinh}, {}, x, y, roundings=12)


def test_complex_functions(device):
    """Errors are relative to the modulus, and a complex function takes several real ones."""
    real, imag = pairs(np.array([0, 1e-25, -1e-3, 0.75, -1.5, 3, -20], F32))
    x, y = pairs((real + 1j * imag).astype(C64)[1:])
    names = ["sqrt", "rsqrt", "exp", "expm1", "log", "sin", "cos", "tan", "tanh"]
    unary = {op: FUNCTIONS[op] for op in names} | {"abs": np.abs, "sign": np.sign, "conj": np.conj}
    check_functions(device, unary, {"mul": np.multiply, "div": np.divide}, x, y, roundings=8)


def test_complex_numbers_whose_squares_overflow(device):
    x, y = pairs(np.array([3e30 + 4e30j, -1e30, 1e25j, 1 - 1j], C64))
    unary = {"abs": np.abs, "sign": np.sign, "sqrt": np.sqrt, "log": np.log}
    check_functions(device, unary, {"div": np.divide}, x, y, roundings=8)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint16, *INTEGERS[4:], *FLOATS], ids=name)
def test_conversions(device, dtype):
    """Floats saturate as integers and NaN becomes 0. The last argument turns 64-bit types on."""

    def convert(x, _):
        return {to.__name__: x.astype(to) for to in [np.bool_, *INTEGERS, *FLOATS]}

    x = edges(dtype)
    check_exactly(device, convert, x, np.zeros(len(x)))


EMPTY = {
    "elementwise": lambda e, x: (jnp.sin(e) + x[0], e.T, e.reshape(2, 0), x[2:2], x + 1),
    "joins": lambda e, x: (jnp.concatenate([e, x, e]), jnp.pad(e, 1, constant_values=2)),
    "reductions": lambda e, x: (e.sum(0), e.prod(), e.max(1), (e > 0).all(0), e.argmax(1)),
    "products": lambda e, x: (e.T @ e, e @ x.T, e.T.astype(F16) @ e.astype(F16)),
    "fft": lambda e, x: (jnp.fft.fft(e), jnp.fft.rfft(e), jnp.fft.irfft(e)),
    "gathers": lambda e, x: (x[e.astype(int)], x.at[e[:, 0].astype(int)].add(e)),
    "loops": lambda e, x: (lax.scan(lambda s, r: (s + r, s), x[0], e), e.cumsum(0), e.cumsum(1)),
    "windows": lambda e, x: (
        lax.reduce_window(x, 0.0, lax.add, (5, 1), (1, 1), "VALID"),
        lax.conv(e[:, None], x[:, None], (1,), "SAME"),
        lax.conv(x[:, None, :2], x[:, None], (1,), "VALID"),
    ),
    "matrices": lambda e, x: [
        f(a)
        for f in (jnp.linalg.cholesky, jnp.linalg.inv, jnp.linalg.qr, jnp.linalg.eigh)
        for a in (e.reshape(0, 4, 4), e @ e.T)
    ],
}


@pytest.mark.parametrize("case", EMPTY)
def test_empty_shapes(device, case):
    args = np.zeros((0, 4), F32), noise((3, 4))
    jax.tree.map(assert_array_equal, run(device, EMPTY[case], *args), on_cpu(EMPTY[case], *args))
