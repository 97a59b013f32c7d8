"""A custom op as a JAX primitive.

To JAX it is its reference in every way. Only in Balun's own lowerings does it become the custom
call that holds its implementations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from balun import _batching
from balun._core import Error
from balun._custom_source import CSource, CudaSource
from balun._info import is_narrow
from balun._tape import Buffer, Tape

if TYPE_CHECKING:
    from balun._custom import CustomOp

Types = Sequence[jax.ShapeDtypeStruct]


@dataclass(frozen=True)
class Call:
    op: "CustomOp"
    constants: tuple[tuple[str, type, Any], ...]  # with their types, since 1 == 1.0

    @property
    def keywords(self) -> dict[str, Any]:
        return {name: value for name, _, value in self.constants}

    def tree(self, *operands: Any) -> Any:
        return self.op.reference(*operands, **self.keywords)

    def leaves(self, *operands: Any) -> list[Any]:
        return [jnp.asarray(x) for x in jax.tree.leaves(self.tree(*operands))]


def bind(op: "CustomOp", operands: Sequence[Any], constants: dict[str, Any]) -> Any:
    call = Call(op, tuple((name, type(constants[name]), constants[name]) for name in constants))
    try:
        hash(call)
    except TypeError:
        raise Error(
            f"custom op '{op.name}': keywords are constants; pass arrays by position"
        ) from None
    arrays = [jnp.asarray(x) for x in operands]
    traced, shapes = jax.make_jaxpr(call.tree, return_shape=True)(*arrays)
    if any(isinstance(const, jax.core.Tracer) for const in traced.consts):
        raise Error(f"custom op '{op.name}' closes over a traced value: pass it as an operand")
    return jax.tree.unflatten(jax.tree.structure(shapes), primitive.bind(*arrays, call=call))


# ---- As the reference


def types_of(values: Sequence[Any]) -> Types:
    return [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in values]


def evaluate(*operands: Any, call: Call) -> list[Any]:
    return call.leaves(*operands)


def evaluate_types(*operands: Any, call: Call) -> list[Any]:
    return list(jax.make_jaxpr(call.leaves)(*types_of(operands)).out_avals)


def differentiate(primals: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> Any:
    return jax.jvp(call.leaves, list(primals), [ad.instantiate_zeros(t) for t in tangents])


def batch(operands: Sequence[Any], axes: Sequence[int | None], *, call: Call) -> Any:
    fn, out_axes = _batching.mapped(call.leaves, axes)
    return fn(*operands), out_axes


primitive = Primitive("balun_custom")
primitive.multiple_results = True
primitive.def_impl(evaluate)
primitive.def_abstract_eval(evaluate_types)
ad.primitive_jvps[primitive] = differentiate
batching.primitive_batchers[primitive] = batch
mlir.register_lowering(primitive, mlir.lower_fun(evaluate, multiple_results=True))


# ---- As Balun's custom call


def source_fields(call: Call, operands: Types) -> dict[str, Any]:
    def resolve(given: Any) -> Any:
        return given(*operands, **call.keywords) if callable(given) else given

    fields: dict[str, Any] = {}
    cuda, c = resolve(call.op.cuda), resolve(call.op.c)
    for language, kind, given in (("cuda", CudaSource, cuda), ("c", CSource, c)):
        source = CSource(given) if isinstance(given, str) else given
        if source is None:
            continue
        if not isinstance(source, kind):
            raise Error(
                f"custom op '{call.op.name}': `{language}` must be a {kind.__name__}, "
                f"got {type(given).__name__}"
            )
        for name, value in vars(source).items():
            fields[f"{language}_{name}"] = value if name == "source" else np.int64(value)
    return fields


def record_kernel(call: Call, operands: Types, results: Types) -> str:
    assert call.op.kernel is not None
    tape = Tape()
    buffers = [
        Buffer(tape.record(kind, np.dtype(x.dtype), number), x.shape)
        for kind, types in (("operand", operands), ("result", results))
        for number, x in enumerate(types)
    ]
    call.op.kernel(tape, *buffers, **call.keywords)
    return str(tape)


def custom_call(*operands: Any, call: Call) -> Any:
    op, types = call.op, types_of(operands)
    results = jax.eval_shape(call.leaves, *operands)
    results = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in results]
    if any(jax.export.is_symbolic_dim(n) for x in (*types, *results) for n in x.shape):
        raise Error(f"custom op '{op.name}' needs static shapes, but got a symbolic dimension")
    for x in (*types, *results):
        if is_narrow(x.dtype):
            raise Error(f"custom op '{op.name}' cannot take or give {x.dtype}: bitcast it to uint8")
    if op.fallback and any(x.size == 0 for x in (*types, *results)):
        return call.leaves(*operands)

    fields = source_fields(call, types)
    if op.kernel is not None:
        fields["tape"] = record_kernel(call, types, results)
    fallbacks = call.leaves(*operands) if op.fallback and "tape" not in fields else []
    return jax.ffi.ffi_call("balun_custom", results)(
        *operands, *fallbacks, name=op.name, fallbacks=np.int64(bool(fallbacks)), **fields
    )


RULE = (primitive, mlir.lower_fun(custom_call, multiple_results=True))
