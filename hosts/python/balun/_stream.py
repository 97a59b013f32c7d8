"""Streams: engines that keep their state on the device from one block of samples to the next."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from balun import _core
from balun._array import Array
from balun._compile import compile
from balun._core import Error
from balun._engine import Engine, Path
from balun._foreign import is_random_key
from balun._forks import lock_for
from balun._info import Device, dtype_named
from balun._nvrtc import device_name
from balun._source import require_jax


class Stream:
    """Made by `stream`, `load_stream` or `balun.blocks`; `a | b` is a new one that does a, then b.

    What comes out does not depend on how the input is cut into pushes, apart from rounding.
    """

    def __init__(self, handle: _core.Stream) -> None:
        device, (in_dtype, in_shape), (out_dtype, out_shape), _, _ = handle.describe()
        self.device = Device(*device)
        self.in_dtype, self.out_dtype = dtype_named(in_dtype), dtype_named(out_dtype)
        self.in_shape: tuple[int, ...] = in_shape  # of one sample
        self.out_shape: tuple[int, ...] = out_shape
        self._handle = handle
        self._lock = lock_for(self)

    def push(self, samples: ArrayLike) -> NDArray[Any]:
        """Take any number of samples, along the first axis, and give the results now complete."""
        block = np.asarray(samples)
        if block.dtype != self.in_dtype and block.size:
            rule: Any = "same_kind" if self.in_dtype.kind in "fc" else "safe"
            if not np.can_cast(block.dtype, self.in_dtype, rule):
                raise Error(f"expected samples of {self.in_dtype}, got {block.dtype}")
        if block.ndim == 0 or block.shape[1:] != self.in_shape:
            raise Error(f"expected the shape {('n', *self.in_shape)}, got {block.shape}")
        return self._pass(len(block), np.ascontiguousarray(block, self.in_dtype))

    def push_zeros(self, count: int) -> NDArray[Any]:
        """Push `count` zeros, as to run a source or to let a filter ring out."""
        return self._pass(count)

    def finish(self) -> NDArray[Any]:
        """End the input: give the results of the samples that still wait, and reset."""
        return self._pass()

    def reset(self) -> None:
        with self._lock:
            self._handle.reset()

    def set(self, block: int = 0, /, **settings: ArrayLike) -> None:
        """Change settings of one of the ready blocks in this stream, which count from 0."""
        with self._lock:
            self._handle.set(block, packed(settings))

    def save(self, path: Path) -> None:
        """Write what the stream does, atomically, for `load_stream`, `balun run` or C."""
        with self._lock:
            self._handle.save(os.fsencode(path))

    @property
    def engines(self) -> tuple[Engine, ...]:
        """What samples pass through, to time or explain. Each takes its states, then a block."""
        engines: list[Engine] = []
        with self._lock:
            while engine := self._handle.engine(len(engines), Engine, Array):
                engines.append(engine._complete(None))
        return tuple(engines)

    @property
    def samples_in(self) -> int:
        return int(self._handle.describe()[3])

    @property
    def samples_out(self) -> int:
        return int(self._handle.describe()[4])

    def __or__(self, other: "Stream") -> "Stream":
        if not isinstance(other, Stream):
            return NotImplemented
        with ExitStack() as locked:
            for part in sorted({self, other}, key=id):  # one order, so that b | a cannot deadlock
                locked.enter_context(part._lock)
            return Stream(_core.Stream.chain(self._handle, other._handle))

    def __repr__(self) -> str:
        taken, given = (",".join(map(str, ("n", *s))) for s in (self.in_shape, self.out_shape))
        return (
            f"<balun.Stream {self.in_dtype}[{taken}] -> {self.out_dtype}[{given}]"
            f" on {self.device.name}>"
        )

    def _pass(self, *what: Any) -> NDArray[Any]:
        with self._lock:
            count = self._handle.yields(what[0] if what else None)
            out = np.empty((max(count, 0), *self.out_shape), self.out_dtype)
            self._handle.push(out, *what)
        return out


def packed(settings: Mapping[str, ArrayLike]) -> tuple[tuple[str, bytes, bool], ...]:
    """Settings as the binding takes them."""
    kinds = {name: np.iscomplexobj(value) for name, value in settings.items()}
    return tuple(
        (name, np.asarray(value, complex if kinds[name] else float).tobytes(), kinds[name])
        for name, value in settings.items()
    )


def load_stream(path: Path, device: str | Device | None = None) -> Stream:
    """Read a saved stream. It holds machine code: load only what you would trust as a library."""
    return Stream(_core.Stream.load(os.fsencode(path), device_name(device)))


def stream(
    step: Callable[[Any, Any], tuple[Any, Any]],
    state: Any = None,
    dtype: DTypeLike = np.complex64,
    shape: tuple[int, ...] = (),
    *,
    frame: int | None = None,
    multiple: int = 1,
    history: int = 0,
    bound: int = 16384,
    device: str | Device | None = None,
) -> Stream:
    """Turn a JAX function `(state, block) -> (state, out)` into a stream that starts at `state`.

    A block holds samples of `dtype` and `shape` along its first axis: `history` earlier ones, and
    then new ones. Their number is symbolic, a multiple of `multiple` up to about `bound`, unless
    `frame` fixes it. Samples that fill no multiple or frame wait for the next push.
    """
    require_jax()
    import jax

    if min(multiple, bound, history + 1, 1 if frame is None else frame) < 1:
        raise Error("frame, multiple and bound must be positive, and history not negative")
    if frame and multiple != 1:
        raise Error("give a frame or a multiple, not both")

    length: Any = history + (frame or 0)
    bounds = None
    if not frame:
        (length,) = jax.export.symbolic_shape("n", constraints=[f"n >= {history + multiple}"])
        bounds = {"n": history + max(bound // multiple, 2) * multiple}

    tree: Any
    leaves, tree = jax.tree.flatten(state)
    leaves = [x if is_random_key(x) else np.asarray(x, jax.dtypes.result_type(x)) for x in leaves]

    def flat_step(states: list[Any], block: Any) -> list[Any]:
        result = step(tree.unflatten(states), block)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise Error("a stream's function must return (state, out)")
        after, after_tree = jax.tree.flatten(result[0])
        if after_tree != tree:
            raise Error(f"the state must keep its structure {tree}, got {after_tree}")
        if not hasattr(result[1], "shape"):
            kind = type(result[1]).__name__
            raise Error(f"a stream's output must be one array, got {kind}: stack them on axis 1")
        return [*after, result[1]]

    block = jax.ShapeDtypeStruct((length, *shape), np.dtype(dtype))
    try:
        engine = compile(flat_step, leaves, block, device=device, bounds=bounds)
    except Exception as error:
        if not frame:
            error.add_note("The block's length is symbolic. If it must be static, pass frame=N.")
        raise

    stored = (jax.random.key_data(x) if is_random_key(x) else x for x in leaves)
    first_state = b"".join(np.asarray(x).tobytes() for x in stored)
    return Stream(_core.Stream.create(engine, history, frame or multiple, first_state))
