"""From a PyTorch module to an engine that takes and gives tensors.

`torch.export` turns the module into a graph of ATen operators with no aliasing and no mutation.
Whatever does not depend on the arguments is computed by PyTorch, now. The rest is replayed with
torchax's JAX rules for those operators, and that JAX function is compiled like any other.
"""

import collections
import operator
from dataclasses import dataclass
from typing import Any

import jax
import torch
import torchax
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree
from torchax.ops import mappings

from balun._core import Error
from balun._engine import Engine
from balun._info import Device
from balun._torch_rules import DECOMPOSITIONS, RULES, aten
from balun._trace import TracedSignature, compile_function

# Export has checked the first. An engine cannot raise, so the others, on values, are left out.
ASSERTIONS = {
    aten._assert_tensor_metadata.default,
    aten._assert_async.default,
    aten._assert_async.msg,
}


@dataclass(frozen=True, kw_only=True)
class TensorSignature(TracedSignature):
    converts_results = True

    def unflatten(self, outputs: tuple[object, ...]) -> Any:
        return super().unflatten(tuple(map(torch.from_dlpack, outputs)))


def to_jax(tensor: torch.Tensor) -> Any:
    return mappings.t2j(tensor.detach().resolve_conj().resolve_neg(), use_dlpack=False)


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def place_of(node: Node) -> str:
    """The operator, and the innermost line of Python that led to it."""
    lines = (node.stack_trace or "").splitlines()
    frames = [line.strip() for line in lines if line.lstrip().startswith("File ")]
    return f"{node.target} ({frames[-1]})" if frames else str(node.target)


def refuse_impure(module: torch.nn.Module, program: torch.export.ExportedProgram) -> None:
    """An engine is a pure function: it would repeat one draw, or lose an update, in every call."""
    training = any(part.training for part in module.modules())
    advice = "; if only training does that, call its eval() first" if training else ""

    for output in program.graph_signature.output_specs:
        if output.kind != OutputKind.USER_OUTPUT:
            raise Error(f"the module changes '{output.target}' when it runs{advice}")
    for node in program.graph.nodes:
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            raise Error(f"the module draws random numbers in {place_of(node)}{advice}")


def has_fixed_shape(value: Any) -> bool:
    tensors = [leaf for leaf in _pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]
    return all(isinstance(extent, int) for tensor in tensors for extent in tensor.shape)


def apply_with_torchax(target: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    env = torchax.default_env()
    kwargs = {key: value for key, value in kwargs.items() if key != "device"}
    args, kwargs = env.j2t_iso((args, kwargs))
    with env:
        return env.t2j_iso(env.dispatch(target, (), args, kwargs))


def replay(node: Node, args: Any, kwargs: dict[str, Any]) -> Any:
    """Apply an operator to arguments of which some are being traced."""
    promised = node.meta.get("val")
    if not has_fixed_shape(promised):
        raise Error(f"the shape of the result of {place_of(node)} depends on data")

    args, kwargs = _pytree.tree_map_only(torch.Tensor, to_jax, (args, kwargs))
    try:
        if node.target is operator.getitem:  # picks one of several results
            result = operator.getitem(*args)
        elif node.target in RULES:
            result = RULES[node.target](*args, **kwargs)
        else:
            result = apply_with_torchax(node.target, args, kwargs)
    except Exception as error:
        raise Error(f"cannot translate {place_of(node)} to JAX: {first_line(error)}") from error

    if not isinstance(promised, torch.Tensor):
        return result
    if result.shape != promised.shape:
        raise Error(f"torchax gives {place_of(node)} the shape {result.shape}, not PyTorch's")
    return result.astype(mappings.t2j_dtype(promised.dtype))  # JAX promotes types otherwise


def as_named_tuple(value: Any) -> Any:
    """JAX cannot look into PyTorch's own kinds of tuple, such as what `sort` gives."""
    if not isinstance(value, tuple):
        return value
    kind: Any = type(value)
    return collections.namedtuple(kind.__name__, kind.__match_args__)(*value)


def evaluate(program: torch.export.ExportedProgram, inputs: list[Any]) -> Any:
    state = program.state_dict | program.constants
    given = iter(inputs)
    values = {
        node: next(given) if spec.kind == InputKind.USER_INPUT else state[spec.target]
        for node, spec in zip(
            program.graph.find_nodes(op="placeholder"),
            program.graph_signature.input_specs,
            strict=True,
        )
    }

    for node in program.graph.nodes:
        if node.op == "get_attr":
            raise Error("the module uses PyTorch's control-flow operators, such as torch.cond")
        if node.op == "call_function" and node.target not in ASSERTIONS:
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            traced = any(isinstance(x, jax.Array) for x in _pytree.tree_leaves((args, kwargs)))
            values[node] = replay(node, args, kwargs) if traced else node.target(*args, **kwargs)

    results = torch.fx.map_arg(program.graph.output_node().args[0], values.__getitem__)
    results = _pytree.tree_map_only(torch.Tensor, to_jax, list(results))
    return jax.tree.map(as_named_tuple, _pytree.tree_unflatten(results, program.call_spec.out_spec))


def export(module: torch.nn.Module, args: tuple[Any, ...]) -> torch.export.ExportedProgram:
    # One tensor that is given twice would be taken for a single input.
    distinct = _pytree.tree_map(lambda tensor: tensor.detach().clone(), args)
    decompositions = torch.export.default_decompositions()
    decompositions.update(DECOMPOSITIONS)
    try:
        with torch.no_grad():
            program = torch.export.export(module, distinct, strict=False)
            return program.run_decompositions(decompositions)
    except Exception as error:
        name = type(module).__name__
        raise Error(f"torch.export cannot trace {name}: {first_line(error)}") from error


def compile_module(
    module: torch.nn.Module, args: tuple[Any, ...], device: str | Device | None, tune: bool | float
) -> Engine:
    tensors = _pytree.tree_leaves(args)
    for value in tensors:
        if not isinstance(value, torch.Tensor):
            raise Error(f"a module's examples must be tensors, got {type(value).__name__}")

    program = export(module, args)
    refuse_impure(module, program)

    def function(*traced: Any) -> Any:
        in_order = program.call_spec.in_spec.flatten_up_to((traced, {}))
        with torch.no_grad():
            return evaluate(program, in_order)

    function.__name__ = type(module).__name__
    function.__wrapped__ = module.forward  # type: ignore[attr-defined]  # names the arguments

    if device is None and tensors:
        device = str(tensors[0].device)
    with jax.enable_x64(True):  # PyTorch's indices are int64
        engine = compile_function(function, args, {}, device, tune)
    engine._adopt(TensorSignature(**vars(engine._signature)))
    return engine
