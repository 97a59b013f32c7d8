"""An engine as a custom call in a program of XLA's."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from balun import _core
from balun._engine import Engine
from balun._forks import lock_for_each_process
from balun._info import devices
from balun._trace import lower_function

TARGET = "balun_engine"

# XLA does not say when the last run of a program is over, so these engines are never freed.
published: dict[tuple[int, str], Engine] = {}
_publishing = lock_for_each_process()


@functools.cache
def _register(platform: str) -> None:
    on_gpu = platform == "cuda"
    jax.ffi.register_ffi_target(TARGET, _core.ffi_handler(on_gpu), "CUDA" if on_gpu else "cpu")


def custom_call(
    ctx: Any, operands: tuple[Any, ...], fn: Callable[..., Any], platform: str, tune: bool | float
) -> Any:
    """Compile `fn` for each device of the platform, as XLA chooses among them only later."""
    types = tuple(
        jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)
        for aval in ctx.avals_in
    )
    program = lower_function(fn, types, {})
    key = int.from_bytes(hashlib.sha256(program.texts[0].encode()).digest()[:8]) >> 1

    with _publishing():
        _register(platform)
        # Listing the devices opens every driver, which a program on the CPU has no use for.
        for name in ["cpu"] if platform == "cpu" else [device.name for device in devices()]:
            if name.startswith(platform) and (key, name) not in published:
                engine = program.compile(name)._tuned((), tune)
                engine._publish(key)
                published[key, name] = engine
    return jax.ffi.ffi_lowering(TARGET)(ctx, *operands, key=np.uint64(key))
