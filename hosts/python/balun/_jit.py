"""What `balun.jit` returns: a function that keeps an engine for each kind of call it has seen."""

import dataclasses
import functools
import types
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any

import jax
import numpy as np
from jax._src.array import ArrayImpl
from jax._src.config import trace_context
from jax._src.core import trace_state_clean

from balun import _staging
from balun._array import Array
from balun._core import Error
from balun._engine import Engine
from balun._forks import lock_for_each_process
from balun._info import Device
from balun._trace import abstract_arguments, compile_function, positional_names

# `_quick_type` for the usual leaves, with no Python in between.
_QUICK_TYPES: dict[type, Callable[[Any], Hashable]] = {
    ArrayImpl: attrgetter("aval"),
    Array: attrgetter("shape", "_dtype_name"),
    np.ndarray: attrgetter("shape", "dtype"),
    **dict.fromkeys((bool, int, float, complex, *np.sctypeDict.values()), type),
}


def _quick_type(leaf: Any) -> object:
    """Cheap, and finer than JAX's type: equal values of this mean the same engine."""
    if type(leaf) in _QUICK_TYPES:
        return _QUICK_TYPES[type(leaf)](leaf)
    try:
        return type(leaf), leaf.shape, leaf.dtype, getattr(leaf, "weak_type", False)
    except AttributeError:
        return type(leaf)


def _for_jax(leaf: Any) -> Any:
    return np.asarray(leaf) if isinstance(leaf, Array) else leaf


class Jitted:
    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        device: str | Device | None,
        options: _staging.Options,
        positions: list[int],
        names: list[str],
    ) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._device = device
        self._options = dataclasses.replace(options, name=getattr(fn, "__name__", "function"))
        self._staged = jax.jit(self._stage, static_argnums=0)  # for its caches

        # A static argument is static however it is passed.
        known = positional_names(fn)
        self._positions = {*positions, *(known.index(name) for name in names if name in known)}
        self._names = {*names, *(known[i] for i in positions if 0 <= i < len(known))}

        self._by_quick_key: dict[Hashable, Engine] = {}
        self._by_type: dict[Hashable, Engine] = {}
        self._compiling = lock_for_each_process()

    @property
    def engines(self) -> list[Engine]:
        """The engines compiled so far. They take the arguments that are not static."""
        return list(self._by_type.values())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Arguments that are all leaves and passed by position need no flattening."""
        if kwargs or self._positions or self._names or not trace_state_clean():
            return self._call_in_general(args, kwargs)
        key: tuple[Hashable, ...] = (trace_context(),)
        for arg in args:
            if not (quick_type := _QUICK_TYPES.get(type(arg))):
                return self._call_in_general(args, kwargs)
            key += (quick_type(arg),)

        engine = self._by_quick_key.get(key)
        if engine is None:
            context = jax.tree.structure((args, kwargs)), trace_context()
            engine = self._by_quick_key[key] = self._find_or_compile(args, kwargs, {}, context)
        return engine._unflatten(engine._run(args))

    def _call_in_general(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        static = self._static_values(args, kwargs) if self._positions or self._names else {}
        dynamic: Any = args, kwargs
        if static:
            dynamic = (
                [value for i, value in enumerate(args) if i not in static],
                {name: value for name, value in kwargs.items() if name not in static},
            )
        if not trace_state_clean():
            return self._staged(frozenset(static.items()), *jax.tree.map(_for_jax, dynamic))

        leaves, treedef = jax.tree_util.tree_flatten(dynamic)
        context = treedef, trace_context(), *static.items()
        key = context, *map(_quick_type, leaves)
        engine = self._by_quick_key.get(key)
        if engine is None:
            engine = self._find_or_compile(args, kwargs, static, context)
            if all(hasattr(leaf, "dtype") or not hasattr(leaf, "__dlpack__") for leaf in leaves):
                self._by_quick_key[key] = engine
        return engine._unflatten(engine._run(tuple(leaves)))

    def _stage(self, static: frozenset[Any], args: Any, kwargs: dict[str, Any]) -> Any:
        values = {key: value for key, (_, value) in static}

        def with_static(args: Any, kwargs: dict[str, Any]) -> Any:
            args = list(args)
            for position in sorted(key for key in values if isinstance(key, int)):
                args.insert(position, values[position])
            named = {key: value for key, value in values.items() if isinstance(key, str)}
            return self._fn(*args, **kwargs, **named)

        return _staging.call(with_static, self._options, args, kwargs)

    def _traceable(self) -> Callable[..., Any]:
        """A kernel's boundary is drawn only when it is called under a trace."""
        if not self._options.is_kernel:
            return self._fn
        return functools.wraps(self._fn, updated=())(lambda *args, **kwargs: self(*args, **kwargs))

    def _static_values(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> dict[int | str, Hashable]:
        """With their types, since 1, 1.0 and True are equal but trace differently."""
        count = len(args)
        values: dict[int | str, Any] = {
            i % count: args[i] for i in self._positions if -count <= i < count
        }
        values |= {name: kwargs[name] for name in self._names if name in kwargs}

        for key, value in values.items():
            try:
                hash(value)
            except TypeError:
                kind = type(value).__name__
                raise Error(f"static argument {key!r} must be hashable, got {kind}") from None
        return {key: (type(value), value) for key, value in values.items()}

    def _find_or_compile(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        static: dict[int | str, Hashable],
        context: Hashable,
    ) -> Engine:
        arguments = abstract_arguments(self._fn, args, kwargs, static).values()
        key = context, *jax.tree.leaves([abstract for _, abstract in arguments])
        with self._compiling():
            if key not in self._by_type:
                self._by_type[key] = compile_function(
                    self._traceable(), args, kwargs, self._device, self._options.tune, static
                )
            return self._by_type[key]
