"""Comparing an engine with JAX and, where they differ, finding the first operation that does.

The function's jaxpr is flattened into steps, which JAX runs one by one. Each further engine then
computes the results of some of those steps from the function's own arguments.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core, source_info_util

from balun._foreign import PYTHON_SCALARS, is_random_key
from balun._info import Device, Difference, Mismatch, is_narrow
from balun._trace import compile_function

STEPS_IN_ONE_ENGINE = 32

# The primitives that only call a jaxpr, and the parameter that holds it.
CALLS = {
    "jit": "jaxpr",
    "balun_call": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


@dataclass(frozen=True)
class Step:
    op: str
    source: str
    value: Any


def _run(jaxpr: Any, args: Sequence[Any], steps: list[Step], caller: str = "") -> list[Any]:
    """Evaluates a closed jaxpr, and adds a step for each array that it computes."""
    body = jaxpr.jaxpr
    values = dict(zip([*body.constvars, *body.invars], [*jaxpr.consts, *args], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for eqn in body.eqns:
        name, operands = eqn.primitive.name, [read(atom) for atom in eqn.invars]
        source = source_info_util.summarize(eqn.source_info)
        if name in CALLS:
            # JAX traces its own functions once, so their lines are those of their first caller.
            own = (
                name == "jit" and "/jax/_src/" in eqn.params["jaxpr"].jaxpr.debug_info.func_src_info
            )
            results = _run(eqn.params[CALLS[name]], operands, steps, caller or source * own)
        else:
            results = _bind(eqn, operands)
            steps += [
                Step(name, caller or source, _widened(x)) for x in results if _is_comparable(x)
            ]
        values |= zip(eqn.outvars, results, strict=True)
    return [read(atom) for atom in body.outvars]


def _bind(eqn: Any, operands: list[Any]) -> list[Any]:
    results = eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))
    return list(results) if eqn.primitive.multiple_results else [results]


def _is_comparable(x: Any) -> bool:
    return not jnp.issubdtype(jax.typeof(x).dtype, jax.dtypes.extended)


def _widened(x: Any) -> Any:
    """An engine gives no result of a narrow type. Float32 holds all their values exactly."""
    return x.astype(np.float32) if is_narrow(jax.typeof(x).dtype) else x


def _for_jax(leaf: Any) -> Any:
    """NumPy would take away a weak type, and JAX would then compute in other types than Balun."""
    return leaf if type(leaf) in PYTHON_SCALARS or isinstance(leaf, jax.Array) else np.asarray(leaf)


def _compare(got: Any, expected: Any) -> Difference:
    got, expected = (
        np.asarray(jax.random.key_data(x) if is_random_key(x) else x) for x in (got, expected)
    )
    if not got.size:
        return Difference((), None, None, 0.0)

    a, b = got.astype(np.complex128), expected.astype(np.complex128)
    scale = np.abs(b[np.isfinite(b)]).max(initial=0)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(a - b) / scale, nan=np.inf, posinf=np.inf)
    agree = (got == expected) | (np.isnan(a) & np.isnan(b))
    errors = np.where(agree, 0, np.maximum(errors, np.finfo(float).tiny))

    index = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    return Difference(index, got[index], expected[index], float(errors[index]))


def _allowed(dtype: Any, tolerance: float | None) -> float:
    if not jnp.issubdtype(dtype, jnp.inexact):
        return 0
    epsilon = float(jnp.finfo(dtype).eps)  # type: ignore[no-untyped-call]
    return math.pow(epsilon, 0.6) if tolerance is None else tolerance


def _partings(
    jaxpr: Any, args: list[Any], device: str | Device | None, tolerance: float | None
) -> Iterator[tuple[Step, Difference]]:
    expected: list[Step] = []
    _run(jaxpr, [jnp.asarray(x) for x in args], expected)

    for first in range(0, len(expected), STEPS_IN_ONE_ENGINE):
        some = slice(first, first + STEPS_IN_ONE_ENGINE)

        def intermediates(*args: Any, some: slice = some) -> list[Any]:
            steps: list[Step] = []
            _run(jaxpr, args, steps)
            return [step.value for step in steps[some]]

        engine = compile_function(intermediates, tuple(args), {}, device, False)
        for got, step in zip(engine(*args), expected[some], strict=True):
            difference = _compare(got, step.value)
            if difference.error > _allowed(got.dtype, tolerance):
                yield step, difference


def _mismatch(summary: str, op: str, source: str, worst: Difference) -> Mismatch:
    error = Mismatch(
        f"{summary}: element {list(worst.index)} is {worst.got!s} in Balun and {worst.expected!s} "
        f"in JAX, off by {worst.error:.2g} of the largest magnitude"
    )
    error.op, error.source, error.difference = op, source, worst
    return error


def verify(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    device: str | Device | None,
    tolerance: float | None,
) -> float:
    results = compile_function(fn, args, {}, device, False)(*args)
    args = jax.tree.map(_for_jax, args)

    with jax.default_matmul_precision("highest"):
        jaxpr, leaves = jax.make_jaxpr(fn)(*args), jax.tree.leaves(args)
        expected = jax.jit(lambda *xs: _run(jaxpr, xs, []))(*leaves)

        worst = 0.0
        for (path, got), wanted in zip(jax.tree.leaves_with_path(results), expected, strict=True):
            difference = _compare(got, wanted)
            worst = max(worst, difference.error)
            if difference.error <= _allowed(got.dtype, tolerance):
                continue

            name = f"result{jax.tree_util.keystr(path)}"
            for step, first in _partings(jaxpr, leaves, device, tolerance):
                summary = f"{name} differs. Values first part at {step.op}, {step.source}"
                raise _mismatch(summary, step.op, step.source, first)
            summary = f"{name} differs, though no operation does when its result is kept"
            raise _mismatch(summary, name, "", difference)
    return worst
