"""The two ways to compile. JAX is imported only once there is a function to trace."""

import functools
import importlib.util
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, overload

from balun._core import Error
from balun._engine import Engine
from balun._info import Device

if TYPE_CHECKING:
    from balun._jit import Jitted

Function = Callable[..., Any]


def _require_jax() -> None:
    if importlib.util.find_spec("jax") is None:
        raise Error("compiling a Python function needs JAX: pip install jax")


def compile(
    fn_or_text: Function | str | bytes,
    *example_args: Any,
    device: str | Device | None = None,
    tune: bool | float = False,
) -> Engine:
    """Compile a JAX function for arguments shaped like the examples, or StableHLO text.

    An example may be a `jax.ShapeDtypeStruct`. Text states its own shapes and needs none.
    With `tune`, other plans are timed on the examples, for up to 60 seconds or as many as it says,
    and the fastest is kept in the cache.
    """
    if isinstance(fn_or_text, str | bytes):
        return Engine._create(fn_or_text, "<text>", device)._tuned(example_args, tune)
    if not callable(fn_or_text):
        raise Error(f"expected a function or StableHLO text, got {type(fn_or_text).__name__}")

    _require_jax()
    from balun._trace import compile_function

    return compile_function(fn_or_text, example_args, {}, device, tune)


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
    _require_jax()
    from balun._jit import Jitted

    wrap = functools.partial(
        Jitted,
        device=device,
        tune=tune,
        positions=[static_argnums] if isinstance(static_argnums, int) else list(static_argnums),
        names=[static_argnames] if isinstance(static_argnames, str) else list(static_argnames),
    )
    return wrap if fn is None else wrap(fn)
