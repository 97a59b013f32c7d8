"""The ways to compile. JAX is imported only once there is a function to trace."""

import functools
import importlib.util
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from balun._core import Error
from balun._engine import Engine
from balun._foreign import is_torch_module
from balun._info import Device
from balun._source import is_lowered, is_plain_text, require_jax

if TYPE_CHECKING:
    from balun._jit import Jitted

Function = Callable[..., Any]


def compile(
    fn_or_text: Any,
    *example_args: Any,
    device: str | Device | None = None,
    tune: bool | float = False,
    bounds: Mapping[str, int] | None = None,
) -> Engine:
    """Compile a JAX function for arguments shaped like the examples, or what JAX has made of one.

    That is an `Exported` or its bytes, a `Lowered`, or StableHLO as text or portable bytecode.
    These state their own shapes, and need examples only to fix symbolic dimensions. An example may
    be a `jax.ShapeDtypeStruct`. `bounds` gives each symbolic dimension a largest value instead, for
    one engine that serves every size up to it.
    A PyTorch module gives an engine that takes and returns tensors.
    With `tune`, other plans are timed on the examples, for up to 60 seconds or as many as it says,
    and the fastest is kept in the cache.
    """
    if is_plain_text(fn_or_text, bool(example_args)) and not bounds:
        return Engine._create(fn_or_text, "<text>", device)._tuned(example_args, tune)
    if isinstance(fn_or_text, str | bytes | bytearray) or is_lowered(fn_or_text):
        require_jax()
        from balun._modules import read

        source = bytes(fn_or_text) if isinstance(fn_or_text, bytearray) else fn_or_text
        return read(source, example_args, bounds or {}).compile(device)._tuned(example_args, tune)
    if not callable(fn_or_text):
        raise Error(f"expected a function or StableHLO text, got {type(fn_or_text).__name__}")

    require_jax()
    if is_torch_module(fn_or_text):
        if bounds:
            raise Error("a PyTorch module is compiled for its examples' shapes, without bounds")
        if importlib.util.find_spec("torchax") is None:
            raise Error("a PyTorch module needs torchax: pip install torchax 'torch<2.13'")
        from balun._torch import compile_module

        return compile_module(fn_or_text, example_args, device, tune)

    from balun._trace import compile_function

    return compile_function(fn_or_text, example_args, {}, device, tune, bounds=bounds)


@overload
def jit(
    fn: Function,
    device: str | Device | None = None,
    *,
    tune: bool | float = False,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> "Jitted": ...


@overload
def jit(
    *,
    device: str | Device | None = None,
    tune: bool | float = False,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[[Function], "Jitted"]: ...


def jit(
    fn: Function | None = None,
    device: str | Device | None = None,
    *,
    tune: bool | float = False,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> "Jitted | Callable[[Function], Jitted]":
    """Like `jax.jit`: compile `fn` once for each set of shapes, types and static arguments.

    With `tune`, each is tuned as by `compile`, on the arguments of its first call.
    """
    return _wrap(fn, device, static_argnums, static_argnames, tune=tune)


def kernel(
    fn: Function | None = None,
    device: str | Device | None = None,
    *,
    tile: Sequence[int | None] = (),
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Any:
    """Like `jit`, but `fn` becomes exactly one kernel, also inside a larger function.

    `tile` says how much of each axis of the first result one work-group computes; None leaves an
    axis to the scheduler. Compiling raises an `Error` that says why, if there is no such kernel.
    """
    sizes = tuple(0 if size is None else operator.index(size) for size in tile)
    if any(size is not None and size < 1 for size in tile):
        raise Error(f"tile sizes must be positive or None, got {tuple(tile)}")
    return _wrap(fn, device, static_argnums, static_argnames, is_kernel=True, tile=sizes)


def verify(
    fn: Function, *args: Any, device: str | Device | None = None, tolerance: float | None = None
) -> float:
    """Run `fn` in Balun and in JAX, and give the largest error of any result.

    An error is a share of the largest magnitude in its array. Past `tolerance`, or at any
    difference between integers, this raises a `Mismatch` that names the first operation whose
    values part. The default is about 7e-5 for float32, and scales with the type's precision.
    """
    require_jax()
    from balun._verify import verify

    return verify(fn, args, device, tolerance)


def _wrap(
    fn: Function | None,
    device: str | Device | None,
    static_argnums: int | Iterable[int],
    static_argnames: str | Iterable[str],
    **options: Any,
) -> "Jitted | Callable[[Function], Jitted]":
    if is_torch_module(fn):
        raise Error("expected a JAX function: give a PyTorch module to balun.compile")
    require_jax()
    from balun._jit import Jitted
    from balun._staging import Options

    wrap = functools.partial(
        Jitted,
        device=device,
        options=Options(**options),
        positions=[static_argnums] if isinstance(static_argnums, int) else list(static_argnums),
        names=[static_argnames] if isinstance(static_argnames, str) else list(static_argnames),
    )
    return wrap if fn is None else wrap(fn)
