"""Count the floating-point operations of a JAX function, by a textbook formula for each primitive.

XLA's own cost analysis will not do: it counts a loop's body once, and a factorization not at all.
The count is of the algorithm as written, less what depends on no argument. It errs low elsewhere:
a transcendental function is one operation, and the body of a `while` counts for nothing.

    product of length K     2 K for each result; twice that for each complex operand
    FFT of length N         5 N log2 N; half that if real
    filter                  the cheaper of the direct form and overlap-save
    Cholesky, LU            N^3 / 3, 2 N^3 / 3     } four times that
    QR of M by N            2 M N^2 - 2 N^3 / 3    } if complex; forming Q
    triangular solve        N^2 for each column    } costs as much as
    Hermitian eigenvectors  9 N^3                  } the QR itself
    arithmetic, reductions  1 for each element; if complex 2, or 6 for a product or quotient
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

ARITHMETIC = {
    "abs", "add", "add_any", "atan2", "cos", "div", "exp", "integer_pow", "log", "log1p",
    "logistic", "max", "min", "mul", "pow", "rem", "rsqrt", "sin", "sqrt", "square", "sub", "tanh",
}  # fmt: skip
REDUCTIONS = {"cumsum", "reduce_max", "reduce_min", "reduce_sum", "reduce_window_sum"}


def is_complex(variable: Any) -> bool:
    return variable.aval.dtype.kind == "c"


def fft_flops(length: int, real: bool) -> float:
    return (2.5 if real else 5) * length * math.log2(length)


def product_flops(eqn: JaxprEqn, length: int) -> float:
    return 2 * length * eqn.outvars[0].aval.size * 2 ** sum(map(is_complex, eqn.invars))


def filter_flops(eqn: JaxprEqn) -> float:
    kernel, result = eqn.invars[1].aval, eqn.outvars[0]
    n_outputs, n_inputs, *window = (kernel.shape[i] for i in eqn.params["dimension_numbers"][1])
    taps = math.prod(window)
    direct = product_flops(eqn, n_inputs * taps) / math.prod(eqn.params["lhs_dilation"])
    if len(window) > 1:
        return direct

    # A block of n samples gives n - taps + 1 results. Each channel in or out takes one transform.
    real = not is_complex(result)
    transforms = 1 + n_inputs * eqn.params["feature_group_count"] / n_outputs
    per_result = min(
        (transforms * fft_flops(n, real) + n_inputs * (3 if real else 6) * n) / (n - taps + 1)
        for n in (2**k for k in range(taps.bit_length(), taps.bit_length() + 8))
    )
    return min(direct, per_result * result.aval.size * eqn.params["window_strides"][0])


def factorization_flops(eqn: JaxprEqn) -> float:
    *batch, rows, columns = eqn.invars[0].aval.shape
    m, n = max(rows, columns), min(rows, columns)
    each = {
        "cholesky": n**3 / 3,
        "lu": 2 * n**3 / 3,
        "qr": 2 * (2 * m * n**2 - 2 * n**3 / 3),
        "eigh": 9 * n**3,
    }
    return math.prod(batch) * each[eqn.primitive.name] * (4 if is_complex(eqn.invars[0]) else 1)


def primitive_flops(eqn: JaxprEqn) -> float:
    operand, result = eqn.invars[0], eqn.outvars[0]
    match eqn.primitive.name:
        case "dot_general":
            contracted = eqn.params["dimension_numbers"][0][0]
            return product_flops(eqn, math.prod(operand.aval.shape[i] for i in contracted))
        case "conv_general_dilated":
            return filter_flops(eqn)
        case "fft":
            lengths = eqn.params["fft_lengths"]
            real = not (is_complex(operand) and is_complex(result))
            batch = math.prod(result.aval.shape[: -len(lengths)])
            return batch * fft_flops(math.prod(lengths), real)
        case "cholesky" | "lu" | "qr" | "eigh":
            return factorization_flops(eqn)
        case "triangular_solve":
            return operand.aval.shape[-1] * result.aval.size * (4 if is_complex(result) else 1)
        case "mul" | "div" if is_complex(result):
            return 6 * result.aval.size
        case name if name in ARITHMETIC | REDUCTIONS and result.aval.dtype.kind in "fc":
            elements = operand.aval.size if name in REDUCTIONS else result.aval.size
            return elements * (2 if is_complex(result) else 1)
    return 0


def add_flops(jaxpr: Any, varies: Sequence[bool], times: int, counts: Counter[str]) -> None:
    """`varies` tells which inputs of `jaxpr` depend on an argument of the whole function."""
    varying = {variable for variable, flag in zip(jaxpr.invars, varies, strict=True) if flag}
    for eqn in jaxpr.eqns:
        flags = [not isinstance(v, Literal) and v in varying for v in eqn.invars]
        if not any(flags):
            continue
        varying.update(eqn.outvars)

        match eqn.primitive.name:
            case "jit" | "custom_jvp_call" | "custom_vjp_call":
                add_flops(next(jaxprs_in_params(eqn.params)), flags, times, counts)
            case "scan":
                body = next(jaxprs_in_params(eqn.params))
                add_flops(body, [True] * len(body.invars), times * eqn.params["length"], counts)
            case "custom_linear_solve":
                body = eqn.params["jaxprs"].solve.jaxpr
                add_flops(body, [True] * len(body.invars), times, counts)
            case _:
                half = eqn.invars[0].aval.dtype == np.float16
                counts["float16" if half else "float32"] += times * primitive_flops(eqn)


def count_flops(fn: Callable[..., Any], args: Sequence[Any]) -> Counter[str]:
    """The operations done in "float32" and in "float16"."""
    jaxpr = jax.make_jaxpr(fn)(*args).jaxpr
    counts: Counter[str] = Counter()
    add_flops(jaxpr, [True] * len(jaxpr.invars), 1, counts)
    return counts
