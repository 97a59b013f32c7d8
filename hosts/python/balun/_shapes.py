"""What becomes of a module's symbolic dimensions: jaxlib fixes them, or they get bounds.

JAX passes a module's dimension variables as its first arguments, in the order of their names.
Attributes on its main function tell Balun's reader their ranges, and which axes have them.
"""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax.extend.mlir import ir, refine_polymorphic_shapes
from jax.interpreters import mlir

from balun._core import Error
from balun._source import DYNAMIC_TYPE

Shape = tuple[Any, ...]

SIMPLE_CONSTRAINT = re.compile(r"\s*(\w+)\s*([<>])=\s*(\d+)\s*")


def text_of(module: Any) -> str:
    return str(module.operation.get_asm(enable_debug_info=True))


def main_of(module: Any) -> Any:
    return ir.SymbolTable(module.operation)["main"]


def settle(module: Any, shapes: Sequence[Shape], bounds: Mapping[str, int]) -> list[str]:
    """Texts of a module whose arguments have these shapes, symbolic or not: the best first."""
    symbols = {str(n): n for shape in shapes for n in shape if jax.export.is_symbolic_dim(n)}
    _check_bounds(symbols, bounds)
    if symbols:
        least = _least_sizes(next(iter(symbols.values())).scope, bounds)
        # JAX traces as though no size were 0. Balun's reader can prove most programs right there.
        from_zero = {name: 0 if size == 1 else size for name, size in least.items()}
        choices = [from_zero] if from_zero == least else [from_zero, least]
        return [_bounded(module, shapes, choice, bounds) for choice in choices]
    text = text_of(module)
    return [refined(module) if DYNAMIC_TYPE.search(text) else text]


def refined(module: Any) -> str:
    """Spreads the static shapes of the arguments through the module."""
    try:
        code = refine_polymorphic_shapes(
            mlir.module_to_bytecode(module),
            enable_shape_assertions=True,
            validate_static_shapes=True,
            enable_shardy=jax.config.values["jax_use_shardy_partitioner"],
        )
    except jax.errors.JaxRuntimeError as error:
        raise Error(f"the examples do not fit the module's shapes: {error}") from None
    with mlir.make_ir_context():
        return text_of(ir.Module.parse(code))


def _check_bounds(symbols: Mapping[str, Any], bounds: Mapping[str, int]) -> None:
    for name in symbols:
        if not name.isidentifier():
            raise Error(f"an argument's axis has length {name}: give it a variable of its own")
        if name not in bounds:
            raise Error(f"the dimension '{name}' has no bound: pass bounds={{'{name}': ...}}")
    for name, bound in bounds.items():
        if name not in symbols:
            raise Error(f"bounds names '{name}', but no argument has such a symbolic dimension")
        if not hasattr(bound, "__index__") or not 1 < bound < 2**31:
            raise Error(f"the bound of '{name}' must be an integer from 2 to 2^31 - 1, got {bound}")


def _least_sizes(scope: Any, bounds: Mapping[str, int]) -> dict[str, int]:
    """JAX has traced under these constraints, so a run must never break them."""
    least = dict.fromkeys(bounds, 1)
    for constraint in (constraint.debug_str for constraint in scope._explicit_constraints):
        match = SIMPLE_CONSTRAINT.fullmatch(constraint)
        if not match:
            raise Error(f"the constraint '{constraint}' is not supported: only n >= 4 and the like")
        name, relation, limit = match[1], match[2], int(match[3])
        if name not in bounds:
            continue
        if bounds[name] <= limit if relation == ">" else bounds[name] > limit:
            raise Error(
                f"the bound {bounds[name]} leaves no range under the constraint '{constraint}'"
            )
        if relation == ">":
            least[name] = max(least[name], limit)
    return least


def _bounded(
    module: Any, shapes: Sequence[Shape], least: Mapping[str, int], bounds: Mapping[str, int]
) -> str:
    names = sorted(bounds)
    sizes = [f'["{name}", {least[name]}, {operator.index(bounds[name])}]' for name in names]
    axes = [[names.index(str(n)) if str(n) in names else -1 for n in shape] for shape in shapes]

    with module.context:
        copy = ir.Module.parse(mlir.module_to_bytecode(module))  # JAX caches the original
        attributes = main_of(copy).attributes
        attributes["balun.sizes"] = ir.Attribute.parse(f"[{', '.join(sizes)}]")
        attributes["balun.axes"] = ir.Attribute.parse(str(axes))
        return text_of(copy)
