"""A compiled program. Calls run in C, and come back here only for what is out of the ordinary."""

import os
import sys
from typing import Any, Self

from numpy.typing import NDArray

from balun import _core, _foreign, _tree
from balun._array import Array
from balun._info import Device, Kernel, Port, Timing, Tuning
from balun._nvrtc import device_name
from balun._profile import Profile
from balun._signature import Signature

Path = str | os.PathLike[str]


def _show_progress(line: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\r{line}\033[K", end="", file=sys.stderr, flush=True)


class Engine(_core.Engine):
    """A program compiled for one device and one set of shapes; made by `compile` or `load`.

    Call it like the function that it was made from, from any number of threads.
    """

    device: Device
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    kernels: tuple[Kernel, ...]
    tuning: Tuning | None

    _signature: Signature
    _note: str

    def benchmark(self, *args: Any, seconds: float = 0.2, **kwargs: Any) -> Timing:
        """Time repeated runs on these arguments, which are put on the device once."""
        return Timing(*self._benchmark(self._flatten(args, kwargs), seconds))

    def profile(self, *args: Any, seconds: float = 0.5, **kwargs: Any) -> Profile:
        """Time each kernel on these arguments, with its source lines and its floor."""
        return Profile(*self._profile(self._flatten(args, kwargs), seconds))

    def save(self, path: Path) -> None:
        """Write the engine atomically, for `load`, the command line or the C library."""
        self._save(os.fsencode(path), self._note)

    def export(self, folder: Path) -> None:
        """Write a CMake project in C that runs without Balun. The folder must be new or empty."""
        self._export(os.fsencode(folder))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._unpickle, (self._to_bytes(self._note), self.device.name, self._signature)

    @classmethod
    def _unpickle(cls, data: bytes, device: str, signature: Signature) -> Self:
        return cls._create(data, "", device, signature, is_saved=True)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{port.name}: {port}" for port in self.inputs)
        outputs = ", ".join(map(str, self.outputs))
        return f"<balun.Engine ({inputs}) -> ({outputs}) on {self.device.name}>"

    @classmethod
    def _create(
        cls,
        text: str | bytes | None,
        name: Path,
        device: str | Device | None,
        signature: Signature | None = None,
        is_saved: bool = False,
    ) -> Self:
        """Compile StableHLO `text` (restore it, if `is_saved`), or without one load file `name`."""
        device = device_name(device)
        return cls._open(text, os.fsencode(name), device, Array, is_saved)._complete(signature)

    def _tuned(self, args: tuple[Any, ...], tune: bool | float) -> Self:
        """Tune as `compile` says, on `args` if there are any."""
        if not tune:
            return self

        examples: list[object] = [None] * len(self.inputs)
        for index, value in enumerate(self._flatten(args, None) if args else ()):
            if not _foreign.is_only_a_type(value):
                array = self._convert(index, value)
                examples[index] = array.tobytes(), array.shape
        try:
            tuned = self._tune(tuple(examples), 0 if tune is True else tune, _show_progress)
        finally:
            _show_progress("")
        return tuned._complete(self._signature)

    def _complete(self, signature: Signature | None) -> Self:
        """Give an engine that comes from C its attributes."""
        device_fields, inputs, outputs, kernels, tuning, note = self._describe()
        self.device = Device(*device_fields)
        self.inputs = tuple(Port(*fields) for fields in inputs)
        self.outputs = tuple(Port(*fields) for fields in outputs)
        self.kernels = tuple(Kernel(*fields) for fields in kernels)
        self.tuning = Tuning(*tuning) if tuning else None

        self._note = signature.to_note() if signature else note
        flat = Signature.flat([port.name for port in self.inputs], len(self.outputs))
        self._adopt(signature or Signature.from_note(note) or flat)
        return self

    def _adopt(self, signature: Signature) -> None:
        counts = sum(map(_tree.count_leaves, signature.arguments))
        if (counts, _tree.count_leaves(signature.result)) != (len(self.inputs), len(self.outputs)):
            raise _core.Error(f"{self!r} does not match the function's arguments and results")

        self._signature = signature
        flat_arguments = all(tree == _tree.LEAF for tree in signature.arguments)
        plain_result = signature.result == _tree.LEAF and not signature.converts_results
        self._set_shortcuts(flat_arguments, plain_result)

    # The C side calls the rest.

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> tuple[object, ...]:
        return self._signature.flatten(args, kwargs or {})

    def _unflatten(self, outputs: tuple[object, ...]) -> Any:
        return self._signature.unflatten(outputs)

    _lend = staticmethod(_foreign.lend)

    def _convert(self, index: int, value: object) -> NDArray[Any]:
        return _foreign.convert(value, self.inputs[index], self._signature.narrow)


def load(path: Path, device: str | Device | None = None) -> Engine:
    """Read a saved engine, and recompile it if its code does not suit `device`.

    The file holds machine code: load only what you would trust as a library.
    """
    return Engine._create(None, path, device)
