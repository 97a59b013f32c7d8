"""A Balun function under JAX's transformations: one primitive, which holds the function's jaxpr.

Its derivative, its transpose and its batched form are the same primitive around other jaxprs. What
it becomes is decided only when it is lowered: for XLA an engine, and for Balun its own operations.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from balun import _batching, _ffi
from balun._core import Error


@dataclasses.dataclass(frozen=True)
class Options:
    name: str = "function"
    tune: bool | float = False
    is_kernel: bool = False
    tile: tuple[int, ...] = ()  # 0 leaves an axis to the scheduler


call_p = core.Primitive("balun_call")
call_p.multiple_results = True


def call(fn: Callable[..., Any], options: Options, *args: Any) -> Any:
    """`fn(*args)` as one operation. Traced values that `fn` closes over become operands."""
    closed, shapes = jax.make_jaxpr(fn, return_shape=True)(*args)
    leaves = jax.tree.leaves(args)
    if closed.effects:
        if options.is_kernel:
            raise Error(f"{options.name} has side effects, so it cannot be one kernel")
        return fn(*args)

    traced = [isinstance(const, jax.core.Tracer) for const in closed.consts]
    if any(traced):

        def opened(captured: list[Any], *leaves: Any) -> Any:
            consts = _merge(traced, captured, closed.consts)
            return jax.core.eval_jaxpr(closed.jaxpr, consts, *leaves)

        results = call(opened, options, _select(traced, closed.consts), *leaves)
    else:
        results = call_p.bind(*leaves, jaxpr=closed, options=options)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _select(mask: Sequence[bool], values: Sequence[Any]) -> list[Any]:
    return [value for chosen, value in zip(mask, values, strict=True) if chosen]


def _merge(mask: Sequence[bool], chosen: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """`others`, with the places that the mask marks taken by `chosen` in turn."""
    supply = iter(chosen)
    return [next(supply) if marked else other for marked, other in zip(mask, others, strict=True)]


def _derived(options: Options, suffix: str) -> Options:
    return Options(f"{options.name}_{suffix}", options.tune)


def _jvp(primals: Any, tangents: Any, *, jaxpr: Any, options: Options) -> tuple[Any, Any]:
    """The tangents' call recomputes what it needs, which costs less than storing it once fused."""
    moves = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    inexact = [jnp.issubdtype(aval.dtype, jnp.inexact) for aval in jaxpr.out_avals]

    def push_forward(primals: list[Any], tangents: list[Any]) -> Any:
        def moved(*values: Any) -> Any:
            return _select(inexact, core.jaxpr_as_fun(jaxpr)(*_merge(moves, values, primals)))

        return jax.jvp(moved, _select(moves, primals), tangents)[1]

    results = call_p.bind(*primals, jaxpr=jaxpr, options=options)
    pushed = call(push_forward, _derived(options, "jvp"), list(primals), _select(moves, tangents))
    zeros = [ad.Zero(aval.to_tangent_aval()) for aval in jaxpr.out_avals]
    return results, _merge(inexact, pushed, zeros)


def _transpose(cotangents: Any, *args: Any, jaxpr: Any, options: Options) -> list[Any]:
    linear = [ad.is_undefined_primal(arg) for arg in args]
    live = [not isinstance(cotangent, ad.Zero) for cotangent in cotangents]
    nothing = [None] * len(args)

    def pull_back(known: list[Any], cotangents: list[Any]) -> Any:
        def mapped(*values: Any) -> Any:
            return _select(live, core.jaxpr_as_fun(jaxpr)(*_merge(linear, values, known)))

        return jax.linear_transpose(mapped, *_select(linear, jaxpr.in_avals))(cotangents)

    known = _merge(linear, nothing, args)
    pulled = call(pull_back, _derived(options, "transpose"), known, _select(live, cotangents))
    return _merge(linear, pulled, nothing)


def _batch(args: Any, axes: Any, *, jaxpr: Any, options: Options) -> tuple[Any, Any]:
    if not options.is_kernel:
        fn, out_axes = _batching.mapped(core.jaxpr_as_fun(jaxpr), axes)
        return call(fn, options, *args), out_axes

    # A kernel's results have to share their first axis, so all of them get the batch's.
    if options.tile:
        options = dataclasses.replace(options, tile=(0, *options.tile))
    results = call(jax.vmap(core.jaxpr_as_fun(jaxpr), tuple(axes)), options, *args)
    return results, [0] * len(results)


def _spelled_out(*args: Any, jaxpr: Any, options: Options) -> Any:
    """A composite is a call to everyone else, and a kernel's boundary to Balun's reader."""
    if not options.is_kernel:
        return core.jaxpr_as_fun(jaxpr)(*args)
    piece = jax.lax.composite(lambda *xs, tile: core.jaxpr_as_fun(jaxpr)(*xs), "balun.kernel")
    return piece(*args, tile=options.tile)


def _lower_inline(ctx: Any, *operands: Any, jaxpr: Any, options: Options) -> Any:
    if options.is_kernel and ctx.module_context.shape_poly_state.dim_vars:
        raise Error(f"the kernel {options.name} cannot be part of a program with symbolic shapes")
    lower = mlir.lower_fun(_spelled_out, multiple_results=True)
    return lower(ctx, *operands, jaxpr=jaxpr, options=options)


def _lower_for_xla(platform: str, ctx: Any, *operands: Any, jaxpr: Any, options: Options) -> Any:
    """An export has to run elsewhere, and only XLA can spread operations over several devices."""
    module = ctx.module_context
    on_one_device = getattr(module.axis_context, "num_devices", None) == 1
    if module.lowering_parameters.for_export or not on_one_device:
        return _lower_inline(ctx, *operands, jaxpr=jaxpr, options=options)

    def fn(*args: Any) -> Any:
        return _spelled_out(*args, jaxpr=jaxpr, options=options)

    fn.__name__ = options.name
    return _ffi.custom_call(ctx, operands, fn, platform, options.tune)


call_p.def_impl(lambda *args, jaxpr, options: core.jaxpr_as_fun(jaxpr)(*args))  # in disable_jit
call_p.def_abstract_eval(lambda *avals, jaxpr, options: jaxpr.out_avals)
ad.primitive_jvps[call_p] = _jvp
ad.primitive_transposes[call_p] = _transpose
batching.primitive_batchers[call_p] = _batch

mlir.register_lowering(call_p, _lower_inline)  # Balun lowers for neither of the next two
mlir.register_lowering(call_p, functools.partial(_lower_for_xla, "cpu"), platform="cpu")
mlir.register_lowering(call_p, functools.partial(_lower_for_xla, "cuda"), platform="cuda")
