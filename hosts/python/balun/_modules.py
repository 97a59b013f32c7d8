"""Programs that JAX has already lowered: exports, `Lowered` objects, and StableHLO bytecode."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax
from jax.extend.mlir import deserialize_portable_artifact, ir
from jax.interpreters import mlir
from jaxlib.mlir.dialects import func, stablehlo

from balun import _ffi, _shapes
from balun._core import Error
from balun._source import BYTECODE_MAGIC
from balun._trace import Program, abstract, lower_function, signature_of, stored

# Among an export's platforms, the first of these is read: it keeps most operations standard.
PLATFORMS = ("tpu", "cpu", "cuda")
INNER_MAIN = "balun.inner_main"


def read(source: Any, examples: tuple[Any, ...], bounds: Mapping[str, int]) -> Program:
    if isinstance(source, bytes) and source.find(BYTECODE_MAGIC) > 0:
        source = _deserialize(source)
    if isinstance(source, jax.export.Exported):
        return _read_export(source, examples, bounds)
    if bounds:
        raise Error("bounds need a function or an export, whose dimensions have names")
    if isinstance(source, jax.stages.Lowered):
        return _read_lowered(source)
    return _read_module(source, examples)


def _deserialize(data: bytes) -> jax.export.Exported:
    try:
        return jax.export.deserialize(bytearray(data))
    except Exception as error:  # whatever a damaged buffer makes of the reader's offsets
        raise Error(f"cannot read the serialized export: {error}") from error


def _read_export(
    exported: jax.export.Exported, examples: tuple[Any, ...], bounds: Mapping[str, int]
) -> Program:
    """Calling the export leaves the choice of platform and the checks of shapes to JAX."""
    platform = min(exported.platforms, key=lambda name: (*PLATFORMS, name).index(name))
    types = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in exported.in_avals]
    args, kwargs = jax.tree.unflatten(exported.in_tree, types)
    names = sorted(kwargs)
    if examples and len(examples) != len(args) + len(names):
        raise Error(f"expected {len(args) + len(names)} examples, got {len(examples)}")
    if examples:
        args, kwargs = examples[: len(args)], dict(zip(names, examples[len(args) :], strict=True))

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return exported.call(*args, **kwargs)
        except ValueError as error:
            raise Error(f"the examples do not fit the export: {error}") from None

    call.__name__ = exported.fun_name
    return lower_function(call, args, kwargs, bounds=bounds, platform=platform)


def _read_lowered(lowered: Any) -> Program:
    """The engine takes the function's arguments, though JAX drops those that are not used and may
    put the arrays that it closes over before them."""
    args, kwargs = lowered.args_info
    types = [stored(leaf) for leaf in jax.tree.leaves(lowered.args_info)]
    if any(jax.export.is_symbolic_dim(n) for leaf in types for n in leaf.shape):
        raise Error("a Lowered with symbolic shapes cannot be compiled: pass its function instead")

    constants = lowered._lowering.const_args
    kept = lowered._lowering.compile_args["kept_var_idx"]
    used = [i - len(constants) for i in kept if i >= len(constants)]
    text = lowered.as_text(debug_info=True)
    if f"custom_call @{_ffi.TARGET}(" in text:
        raise Error(
            "this Lowered calls an engine of Balun's: pass its function or an export instead"
        )
    if constants or len(used) < len(types):
        with mlir.make_ir_context():
            text = _shapes.text_of(_taking(ir.Module.parse(text), types, used, constants))

    arguments = [(f"args[{i}]", value) for i, value in enumerate(args)] + sorted(kwargs.items())
    return Program([text], "lowered", signature_of(arguments, lowered))


def _read_module(source: str | bytes, examples: tuple[Any, ...]) -> Program:
    with mlir.make_ir_context() as context:
        try:
            if isinstance(source, bytes) and source.startswith(BYTECODE_MAGIC):
                module = deserialize_portable_artifact(source, context)
            else:
                module = ir.Module.parse(source)
        except (ir.MLIRError, jax.errors.JaxRuntimeError, ValueError) as error:
            raise Error(f"cannot read the module: {error}") from None

        inputs = _shapes.main_of(module).type.inputs
        if not examples or all(tensor.has_static_shape for tensor in inputs):
            return Program([_shapes.text_of(module)], "module", None)
        if len(examples) != len(inputs):
            raise Error(f"expected {len(inputs)} examples, got {len(examples)}")
        types = [abstract(value, f"arg{i}") for i, value in enumerate(examples)]
        return Program([_shapes.refined(_taking(module, types, range(len(types))))], "module", None)


def _taking(
    module: Any, types: Sequence[Any], passed: Collection[int], constants: Sequence[Any] = ()
) -> Any:
    """Gives the module a new main function of these types, which calls the old one with the
    constants and then some of its own arguments."""
    old = _shapes.main_of(module)
    ir.SymbolTable.set_symbol_name(old, INNER_MAIN)
    ir.SymbolTable.set_visibility(old, "private")

    with ir.Location.unknown(), ir.InsertionPoint(module.body):
        inputs = [ir.RankedTensorType.get(t.shape, mlir.dtype_to_ir_type(t.dtype)) for t in types]
        main: Any = func.FuncOp("main", (inputs, old.type.results))
        with ir.InsertionPoint(main.add_entry_block()):
            values: list[Any] = [mlir.ir_constant(constant) for constant in constants]
            values += [main.arguments[i] for i in sorted(passed)]
            operands = [
                value if value.type == wanted else stablehlo.convert(wanted, value)
                for value, wanted in zip(values, old.type.inputs, strict=True)
            ]
            func.ReturnOp(func.CallOp(old.type.results, INNER_MAIN, operands).results)
    return module
