"""How the arguments of a call map to an engine's inputs, and its outputs to the result.

A signature is saved as JSON in the engine's note.
"""

import json
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from balun import _tree
from balun._core import Error
from balun._tree import LEAF, Tree

NOTE_KEY = "balun.python"


@dataclass(frozen=True)
class Signature:
    names: list[str]  # of the arguments, which may be passed by position or by name
    arguments: list[Tree]
    result: Tree
    narrow: bool = False  # traced with JAX's 64-bit types off, so those are narrowed on the way in

    converts_results: ClassVar[bool] = False  # so that even a lone one goes through `unflatten`

    @classmethod
    def flat(cls, names: list[str], n_outputs: int) -> Self:
        result = LEAF if n_outputs == 1 else _tree.node("tuple", [LEAF] * n_outputs)
        return cls(names, [LEAF] * len(names), result)

    @classmethod
    def from_note(cls, note: str) -> Self | None:
        """None for a note that somebody else wrote."""
        try:
            fields = json.loads(note)[NOTE_KEY]
            return cls(fields["names"], fields["arguments"], fields["result"], fields["narrow"])
        except (ValueError, LookupError, TypeError, RecursionError):
            return None

    def to_note(self) -> str:
        fields = {name: getattr(self, name) for name in ("names", "arguments", "result", "narrow")}
        return json.dumps({NOTE_KEY: fields})

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[object, ...]:
        return tuple(
            leaf
            for index, value in enumerate(self._bind(args, kwargs))
            for leaf in self._flatten_argument(index, value)
        )

    def unflatten(self, outputs: tuple[object, ...]) -> Any:
        return _tree.unflatten(self.result, iter(outputs))

    def _flatten_argument(self, index: int, value: Any) -> list[object]:
        return list(_tree.flatten(self.arguments[index], value, f"argument '{self.names[index]}'"))

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        rest = self.names[len(args) :]
        if len(args) > len(self.names) or set(kwargs) != set(rest):
            count = f"{len(self.names)} argument{'s' * (len(self.names) != 1)}"
            by_name = f" and {', '.join(kwargs)} by name" if kwargs else ""
            raise Error(f"expected {count} ({', '.join(self.names)}), got {len(args)}{by_name}")
        return [*args, *(kwargs[name] for name in rest)]
