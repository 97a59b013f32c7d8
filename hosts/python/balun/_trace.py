"""From a JAX function and example arguments to StableHLO text and a signature."""

import contextlib
import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np
from jax._src.source_info_util import register_exclusion
from jax.interpreters import mlir

from balun import _custom_call, _shapes, _tree
from balun._core import Error
from balun._engine import Engine
from balun._foreign import PYTHON_SCALARS, is_random_key
from balun._forks import tracing
from balun._info import Device, dtype_named, is_narrow
from balun._signature import Signature

# So that messages and explanations point at the user's lines, not at this package's.
register_exclusion(os.path.dirname(__file__) + os.sep)

POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True, kw_only=True)
class TracedSignature(Signature):
    """While JAX is at hand, its own trees also serve the classes that users have registered."""

    argument_defs: list[Any]
    result_def: Any

    def unflatten(self, outputs: tuple[object, ...]) -> Any:
        return self.result_def.unflatten(outputs)

    def _flatten_argument(self, index: int, value: Any) -> list[object]:
        leaves, treedef = jax.tree.flatten(value)
        if treedef == self.argument_defs[index]:
            return leaves
        return super()._flatten_argument(index, value)


@dataclass(frozen=True, kw_only=True)
class KeyedSignature(TracedSignature):
    """An engine gives the words of a random key. Only its type says which generator they feed."""

    key_types: dict[int, Any]  # by output

    converts_results: ClassVar[bool] = True

    def unflatten(self, outputs: tuple[object, ...]) -> Any:
        leaves = list(outputs)
        for index, dtype in self.key_types.items():
            words = jax.numpy.array(np.asarray(leaves[index]))
            leaves[index] = jax.random.wrap_key_data(words, impl=dtype._impl)  # 0.10.0 has no dtype
        return super().unflatten(tuple(leaves))


def portable_tree(treedef: Any) -> _tree.Tree:
    """What JSON cannot express, such as a registered class, becomes a tuple of its children."""
    if treedef.node_data() is None:
        return _tree.LEAF
    kind, data = treedef.node_data()
    if kind is type(None):
        return None

    children = [portable_tree(child) for child in treedef.children()]
    if issubclass(kind, dict):
        keys = list(data[1] if hasattr(kind, "default_factory") else data)
        if len(keys) == len(children) and all(type(key) in (str, int) for key in keys):
            return _tree.node("dict", children, keys=keys)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return _tree.node("namedtuple", children, keys=list(kind._fields), name=kind.__name__)
    return _tree.node("list" if kind is list else "tuple", children)


def positional_names(fn: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):  # some callables written in C do not tell
        return []
    return [parameter.name for parameter in parameters if parameter.kind in POSITIONAL]


def abstract(value: Any, name: str) -> jax.ShapeDtypeStruct:
    """The type that `jax.jit` would give `value`, found without touching its data."""
    if type(value) in PYTHON_SCALARS:
        dtype = jax.dtypes.canonicalize_dtype(type(value))
        return jax.ShapeDtypeStruct((), dtype, weak_type=type(value) is not bool)
    if is_random_key(value):
        return jax.ShapeDtypeStruct(value.shape, value.dtype)
    if not hasattr(value, "dtype") and hasattr(value, "__dlpack__"):
        value = np.from_dlpack(value)

    try:
        dtype = dtype_named(getattr(value.dtype, "name", str(value.dtype).removeprefix("torch.")))
    except (AttributeError, TypeError):
        got = getattr(value, "dtype", type(value).__name__)
        raise Error(f"argument '{name}': expected an array or a number, got {got}") from None
    weak_type = getattr(value, "weak_type", False)
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    return jax.ShapeDtypeStruct(tuple(value.shape), dtype, weak_type=weak_type)


def stored(leaf: Any) -> Any:
    """The type that `leaf` has in a module, where a random key is its words."""
    leaf = jax.ShapeDtypeStruct(leaf.shape, leaf.dtype)
    return jax.eval_shape(jax.random.key_data, leaf) if is_random_key(leaf) else leaf


def abstract_arguments(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], static: Collection[Any]
) -> dict[int | str, tuple[str, Any]]:
    """The name and type of each argument that is not static, in the order of JAX's inputs."""
    known = positional_names(fn)
    found: dict[int | str, tuple[str, Any]] = {
        i: (known[i] if i < len(known) else f"args[{i - len(known)}]", value)
        for i, value in enumerate(args)
    }
    found |= {name: (name, kwargs[name]) for name in sorted(kwargs)}

    def abstract_tree(name: str, value: Any) -> Any:
        return jax.tree.map_with_path(
            lambda path, leaf: abstract(leaf, name + jax.tree_util.keystr(path)), value
        )

    return {
        key: (name, abstract_tree(name, value))
        for key, (name, value) in found.items()
        if key not in static
    }


def eigh_call(
    x: jax.Array, *, lower: bool, subset_by_index: tuple[int, int] | None, **_: Any
) -> tuple[jax.Array, jax.Array]:
    """One call at every size. Past 256 rows, JAX would spell out an algorithm made for TPUs."""
    values_type = jax.ShapeDtypeStruct(x.shape[:-1], x.real.dtype)
    vectors, values = jax.ffi.ffi_call(
        "Eigh",
        (jax.ShapeDtypeStruct(x.shape, x.dtype), values_type),
        custom_call_api_version=1,
        legacy_backend_config=f"{int(lower)},1",
    )(x)
    wanted = slice(*(subset_by_index or (None,)))
    return vectors[..., wanted], values[..., wanted]


# These rules hold only in the lowerings that are given them, and are part of JAX's cache keys.
RULES: Any = (
    (jax.lax.linalg.eigh_p, mlir.lower_fun(eigh_call, multiple_results=True)),
    _custom_call.RULE,
)
# Left alone, JAX 0.12 makes arguments of the arrays that a function closes over.
LOWERING = mlir.LoweringParameters(override_lowering_rules=RULES, hoist_constants_as_args=False)


def whole_text(jitted: Any, *args: Any) -> str:
    """The module with all its constants in it, for telling one program from another."""
    whole = mlir.LoweringParameters(hoist_constants_as_args=False)
    text: str = jitted.trace(*args).lower(_private_parameters=whole).as_text()
    return text


@dataclass(frozen=True)
class Program:
    texts: list[str]  # the first that compiles serves
    name: str
    signature: Signature | None

    def compile(self, device: str | Device | None) -> Engine:
        for text in self.texts[:-1]:
            with contextlib.suppress(Error):
                return Engine._create(text, f"<{self.name}>", device, self.signature)
        return Engine._create(self.texts[-1], f"<{self.name}>", device, self.signature)


def signature_of(arguments: Iterable[tuple[str, Any]], lowered: Any) -> Signature:
    """From the name of each argument and a value nested like it, and what JAX made of them."""
    results = jax.tree.leaves(lowered.out_info)
    for leaf in (*jax.tree.leaves(lowered.args_info), *results):
        if is_narrow(leaf.dtype):
            raise Error(f"{leaf.dtype} cannot be an argument or a result: bitcast it to uint8")

    argument_defs = {name: jax.tree.structure(value) for name, value in arguments}
    signature = TracedSignature(
        names=list(argument_defs),
        arguments=[portable_tree(treedef) for treedef in argument_defs.values()],
        result=portable_tree(lowered.out_tree),
        narrow=not jax.enable_x64.value,
        argument_defs=list(argument_defs.values()),
        result_def=lowered.out_tree,
    )
    key_types = {i: leaf.dtype for i, leaf in enumerate(results) if is_random_key(leaf)}
    return KeyedSignature(**vars(signature), key_types=key_types) if key_types else signature


@tracing()
def lower_function(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    static: Collection[int | str] = (),
    *,
    bounds: Mapping[str, int] | None = None,
    platform: str = "tpu",  # needs no device, and keeps FFTs and factorizations standard operations
) -> Program:
    """`static` holds the positions in `args` and the names in `kwargs` that are compiled in."""
    dynamic = abstract_arguments(fn, args, kwargs, static)
    jitted = jax.jit(
        fn,
        keep_unused=True,
        static_argnums=[key for key in static if isinstance(key, int)],
        static_argnames=[key for key in static if isinstance(key, str)],
    )
    traced = jitted.trace(
        *(dynamic[i][1] if i in dynamic else value for i, value in enumerate(args)),
        **{name: dynamic[name][1] if name in dynamic else value for name, value in kwargs.items()},
    )
    lowered = traced.lower(lowering_platforms=(platform,), _private_parameters=LOWERING)
    signature = signature_of(dynamic.values(), lowered)

    types = jax.tree.leaves([types for _, types in dynamic.values()])
    texts = _shapes.settle(
        lowered.compiler_ir(), [stored(leaf).shape for leaf in types], bounds or {}
    )
    name = getattr(fn, "__name__", "function")
    return Program(texts, name, signature)


def compile_function(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    device: str | Device | None,
    tune: bool | float,
    static: Collection[int | str] = (),
    bounds: Mapping[str, int] | None = None,
) -> Engine:
    engine = lower_function(fn, args, kwargs, static, bounds=bounds).compile(device)
    examples = [value for i, value in enumerate(args) if i not in static]
    examples += [kwargs[name] for name in sorted(kwargs) if name not in static]
    return engine._tuned(tuple(examples), tune)
