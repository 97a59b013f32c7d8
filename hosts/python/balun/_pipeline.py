"""Pipelines and their runners. The C library does the work; this file converts the arrays."""

import ctypes
import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from balun import _core, _foreign
from balun._core import Error
from balun._engine import Engine
from balun._forks import lock_for
from balun._info import Device, Port, dtype_named
from balun._nvrtc import device_name

FilePath = str | os.PathLike[str]
Ports = Mapping[str, tuple[DTypeLike, Sequence[int]]]
Function = Callable[..., Any]

# These three follow the order of the C enumerations.
PLACES = ("host", "device", "address")
MODES = ("graph", "stream", "armed")


class Kind(IntEnum):
    INPUT = 0
    OUTPUT = 1
    ENGINE = 2
    CALLBACK = 3
    LAUNCHER = 4


def _choice(what: str, value: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise Error(f"the {what} is {value!r}: expected one of {', '.join(choices)}")
    return choices.index(value)


def _fields(name: str, dtype: DTypeLike, shape: Sequence[int]) -> tuple[str, str, tuple[int, ...]]:
    return name, np.dtype(dtype).name, tuple(shape)


def _view(address: int, port: Port) -> NDArray[Any]:
    dtype = dtype_named(port.dtype)
    memory = (ctypes.c_char * (dtype.itemsize * int(np.prod(port.shape)))).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(port.shape)


def _as_array(value: Any, port: Port) -> NDArray[Any]:
    """In the port's type and shape, with no copy if it has them."""
    dtype = dtype_named(port.dtype)
    if type(value) is np.ndarray and value.shape == port.shape and value.dtype == dtype:
        return value
    return _foreign.convert(value, port, narrow=True)


@dataclass(frozen=True)
class Module:
    """What the library says of one module."""

    name: str
    kind: Kind
    place: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


@dataclass(frozen=True)
class Binding:
    """A module's function, in the form that the C side calls."""

    module: Module
    function: Function

    def __call__(self, stream: int, input_table: int, output_table: int) -> bytes | None:
        inputs = list((ctypes.c_size_t * len(self.module.inputs)).from_address(input_table))
        outputs = list((ctypes.c_size_t * len(self.module.outputs)).from_address(output_table))
        try:
            if self.module.kind == Kind.LAUNCHER:
                self.function(stream, inputs, outputs)
            else:
                self._call_with_arrays(inputs, outputs)
        except Exception as error:
            return f"{type(error).__name__}: {error}".encode(errors="backslashreplace")
        return None

    def _call_with_arrays(self, inputs: list[int], outputs: list[int]) -> None:
        results = self.function(*(view.copy() for view in map(_view, inputs, self.module.inputs)))
        if len(outputs) < 2:
            results = [results] * len(outputs)
        for address, port, result in zip(outputs, self.module.outputs, results, strict=True):
            _view(address, port)[...] = _foreign.convert(result, port, narrow=True)


@dataclass(frozen=True)
class Statistics:
    """The slots that have ended, and the times from `submit` to the end of `wait`."""

    slots: int
    failed: int
    median_us: float
    p99_us: float
    p999_us: float
    max_us: float


class Pipeline:
    """Engines and functions, connected by ports that are written "module.port"."""

    def __init__(self, device: str | Device | None = None) -> None:
        self._open(b"", device)

    @classmethod
    def load(cls, path: FilePath, device: str | Device | None = None) -> Self:
        """Read a saved pipeline. It holds machine code: load only what you would trust."""
        pipeline = cls.__new__(cls)
        pipeline._open(os.fsencode(os.path.abspath(path)), device)
        return pipeline

    def input(
        self, name: str, dtype: DTypeLike, shape: Sequence[int] = (), place: str = "host"
    ) -> None:
        """Add an input that each slot gets. Places other than "host" are for running from C."""
        where = _choice("place", place, PLACES)
        _core.pipeline_add_input(self._handle, _fields(name, dtype, shape), where)

    def output(self, name: str, port: str, place: str = "host") -> None:
        """Make `port` a result of each slot."""
        _core.pipeline_add_output(self._handle, name, port, _choice("place", place, PLACES))

    def add(self, name: str, engine: Engine) -> None:
        """Add a compiled module."""
        if not issubclass(type(engine), Engine):
            raise TypeError(f"module '{name}': expected what balun.compile gives, got {engine!r}")
        _core.pipeline_add_engine(self._handle, name, engine)

    def callback(self, name: str, function: Function, inputs: Ports, outputs: Ports) -> None:
        """Add a function from NumPy arrays to NumPy arrays."""
        self._add_module(name, False, inputs, outputs)
        self.bind(name, function)

    def launcher(self, name: str, function: Function, inputs: Ports, outputs: Ports) -> None:
        """Add a function of a stream and two lists of device addresses, which launches kernels."""
        self._add_module(name, True, inputs, outputs)
        self.bind(name, function)

    def bind(self, name: str, function: Function) -> None:
        """Give a callback or a launcher its function, as is needed after `load`."""
        binding = Binding(self._module(name), function)
        _core.pipeline_bind(self._handle, name, binding)
        self._bindings[name] = binding

    def connect(self, source: str, destination: str) -> None:
        """Let an input port share the memory of an output port."""
        _core.pipeline_connect(self._handle, source, destination)

    def feed_back(self, source: str, destination: str, initial: ArrayLike | None = None) -> None:
        """Give `destination` what `source` was in the slot before; at first `initial`, or zeros."""
        data = None
        if initial is not None:
            data = _foreign.convert(initial, self._input_port(destination), narrow=True).tobytes()
        _core.pipeline_feed_back(self._handle, source, destination, data)

    def tap(self, port: str, path: FilePath) -> None:
        """Have runners write the port's raw bytes to a file, slot after slot."""
        _core.pipeline_tap(self._handle, port, os.fsencode(path))

    def save(self, path: FilePath) -> None:
        """Write all but functions and taps atomically, for `load` or the C library."""
        _core.pipeline_save(self._handle, os.fsencode(path))

    def runner(
        self,
        mode: Literal["graph", "stream", "armed"] = "graph",
        depth: int = 1,
        timeout_seconds: float = 5,
    ) -> "Runner":
        """Prepare to run up to `depth` slots at a time."""
        return Runner(self, _choice("mode", mode, MODES), depth, timeout_seconds)

    def __getstate__(self) -> tuple[bytes, str, dict[str, Function]]:
        functions = {name: binding.function for name, binding in self._bindings.items()}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "pipeline")
            self.save(path)
            return path.read_bytes(), self.device.name, functions

    def __setstate__(self, state: tuple[bytes, str, dict[str, Function]]) -> None:
        data, device, functions = state
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "pipeline")
            path.write_bytes(data)
            self._open(os.fsencode(path), device)
        for name, function in functions.items():
            self.bind(name, function)

    def _open(self, path: bytes, device: str | Device | None) -> None:
        self._handle, device_fields = _core.pipeline_open(path, device_name(device))
        self.device = Device(*device_fields)
        self._bindings: dict[str, Binding] = {}

    def _add_module(self, name: str, launches: bool, inputs: Ports, outputs: Ports) -> None:
        ports = tuple(_fields(key, *value) for key, value in [*inputs.items(), *outputs.items()])
        _core.pipeline_add_module(self._handle, name, launches, len(inputs), ports)

    def _modules(self) -> list[Module]:
        modules: list[Module] = []
        while fields := _core.pipeline_module(self._handle, len(modules)):
            name, kind, place, n_inputs, all_ports = fields
            ports = tuple(
                Port(port or name, dtype, shape, (None,) * len(shape))
                for port, dtype, shape in all_ports
            )
            modules.append(
                Module(name, Kind(kind), PLACES[place], ports[:n_inputs], ports[n_inputs:])
            )
        return modules

    def _module(self, name: str) -> Module:
        for module in self._modules():
            if module.name == name:
                return module
        raise Error(f"there is no module '{name}'")

    def _input_port(self, text: str) -> Port:
        module, _, name = text.partition(".")
        for number, port in enumerate(self._module(module).inputs):
            if name in (port.name, str(number)):
                return port
        raise Error(f"there is no input port '{text}'")


class Runner:
    """Runs the slots of a pipeline; made by `Pipeline.runner`. Calling it runs one slot."""

    def __init__(self, pipeline: Pipeline, mode: int, depth: int, timeout_seconds: float) -> None:
        modules = pipeline._modules()
        for module in modules:
            if module.place != "host":
                raise Error(f"'{module.name}' is not on the host, so only C can run this pipeline")

        inputs = (module.outputs[0] for module in modules if module.kind == Kind.INPUT)
        self._inputs = {port.name: port for port in inputs}
        self._outputs = [module.inputs[0] for module in modules if module.kind == Kind.OUTPUT]
        self._lock = lock_for(self, threading.RLock)
        self._n_submitted = self._n_ended = 0  # the latter may lag behind, after a failure
        self._views: dict[int, dict[str, NDArray[Any]]] = {}  # of each slot's ports
        self._handle: object = _core.runner_create(
            pipeline._handle, mode, depth, timeout_seconds * 1e6, pipeline._bindings
        )

    def submit(self, /, **inputs: ArrayLike) -> None:
        """Start a slot, with a value for each input by its name."""
        with self._lock:
            self._submit(inputs)

    def wait(self) -> dict[str, NDArray[Any]]:
        """Wait for the oldest slot in flight, and give copies of its outputs by their names."""
        with self._lock:
            return self._wait()

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        with self._lock:
            if self._n_submitted > self._n_ended:
                self._n_ended = self.statistics.slots
            if self._n_submitted > self._n_ended:
                raise Error("earlier slots are in flight: wait for them first")
            self._submit(inputs)
            return self._wait()

    @property
    def statistics(self) -> Statistics:
        """Any thread may read this at any time."""
        return Statistics(*_core.runner_statistics(self._open_handle()))

    def cancel(self) -> None:
        """Make the present wait and every later call fail. Any thread may call this."""
        _core.runner_cancel(self._open_handle())

    def close(self) -> None:
        """Wait for the slots in flight, and free the runner's memory."""
        with self._lock:
            self._views.clear()
            self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _submit(self, inputs: dict[str, ArrayLike]) -> None:
        if inputs.keys() != self._inputs.keys():
            raise Error(f"expected the inputs {list(self._inputs)}, got {list(inputs)}")
        for name, port in self._inputs.items():
            inputs[name] = _as_array(inputs[name], port)

        slot = _core.runner_begin(self._open_handle())
        views = self._views_of(slot)
        for name, array in inputs.items():
            views[name][...] = array
        self._n_submitted += 1
        _core.slot_submit(slot)

    def _wait(self) -> dict[str, NDArray[Any]]:
        views = self._views_of(_core.runner_wait(self._open_handle()))
        self._n_ended += 1
        return {port.name: views[port.name].copy() for port in self._outputs}

    def _views_of(self, slot: int) -> dict[str, NDArray[Any]]:
        if slot not in self._views:
            self._views[slot] = {
                port.name: _view(_core.slot_memory(slot, port.name), port)
                for port in (*self._inputs.values(), *self._outputs)
            }
        return self._views[slot]

    def _open_handle(self) -> object:
        if self._handle is None:
            raise Error("the runner is closed")
        return self._handle
