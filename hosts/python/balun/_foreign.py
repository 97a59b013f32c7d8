"""Arguments that belong to other libraries: lending them through DLPack, or copying them.

Nothing here imports JAX, PyTorch or CuPy. Whoever has one of their arrays has imported them.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from balun._array import (
    DL_CPU,
    DL_CUDA,
    DL_CUDA_HOST,
    DL_CUDA_MANAGED,
    LEGACY_STREAM,
    NO_STREAM,
    Array,
)
from balun._core import Error
from balun._info import Port, dtype_named

PYTHON_SCALARS = (bool, int, float, complex)

# What JAX makes of 64-bit arguments unless jax_enable_x64 is set.
NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}

# A capsule, its owner's stream if that is to be ordered with the run, and whether it is JAX's.
Loan = tuple[object, int | None, bool]


def _derives(kind: Any, module: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def lend(value: Any, stream: int) -> Loan | None:
    """Export `value` for a run on `stream`, or give None if it has to be copied."""
    kind: type = type(value)
    try:
        return _lender(kind)(value, stream)
    except BufferError:
        return None


@functools.lru_cache(maxsize=64)
def _lender(kind: Any) -> Callable[[Any, int], Loan | None]:
    """The general protocol costs tens of microseconds, so the libraries we know take short cuts."""
    if not hasattr(kind, "__dlpack__") or _derives(kind, "numpy", "ndarray") or kind is Array:
        return lambda value, stream: None
    if _derives(kind, "jax", "Array"):
        return _lend_jax
    if _derives(kind, "torch", "Tensor"):
        return _lend_torch
    return _lend_cupy if _derives(kind, "cupy", "ndarray") else _lend_any


def _lend_jax(value: Any, stream: int) -> Loan | None:
    # Once ready it stays so, which lets later calls on any stream skip all this.
    return None if value.is_deleted() else (value.block_until_ready().__dlpack__(), None, True)


def _lend_torch(value: Any, stream: int) -> Loan:
    torch = sys.modules["torch"]
    if value.is_conj() or value.is_neg() or not value.is_contiguous():
        value = value.detach().resolve_conj().resolve_neg().contiguous()

    capsule = torch.utils.dlpack.to_dlpack(value)
    if not value.is_cuda:
        return capsule, None, False
    current = torch.cuda.current_stream(value.get_device())
    return capsule, current.cuda_stream or LEGACY_STREAM, False


def _lend_cupy(value: Any, stream: int) -> Loan:
    with value.device:
        dense = value if value.flags.c_contiguous else value.copy()
        current = sys.modules["cupy"].cuda.get_current_stream()
        return dense.__dlpack__(stream=NO_STREAM), current.ptr or LEGACY_STREAM, False


def _lend_any(value: Any, stream: int) -> Loan | None:
    kind, _ = value.__dlpack_device__()
    if kind in (DL_CPU, DL_CUDA_HOST):
        return value.__dlpack__(), None, False
    if kind in (DL_CUDA, DL_CUDA_MANAGED) and stream:
        return value.__dlpack__(stream=stream), None, False
    return None


def _to_numpy(value: Any, port: Port) -> NDArray[Any]:
    if _derives(type(value), "torch", "Tensor"):
        torch = sys.modules["torch"]
        if value.dtype == torch.bfloat16:
            return _to_numpy(value.detach().view(torch.int16), port).view(dtype_named("bfloat16"))
        return np.asarray(value.numpy(force=True))
    if _derives(type(value), "cupy", "ndarray"):
        return np.asarray(value.get())
    if _derives(type(value), "jax", "Array") and value.is_deleted():
        raise Error(f"argument '{port.name}' has been deleted or donated")
    if is_random_key(value):
        return np.asarray(sys.modules["jax"].random.key_data(value))

    if not _is_array(value):
        raise Error(f"argument '{port.name}': expected {port}, got {type(value).__name__}")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        on_host = value.__dlpack_device__()[0] == DL_CPU
        return np.from_dlpack(value) if on_host else np.from_dlpack(value, device="cpu")
    return np.asarray(value)


def _is_array(value: object) -> bool:
    protocols = ("__array__", "__array_interface__", "__dlpack__")
    return isinstance(value, memoryview) or any(hasattr(value, name) for name in protocols)


def is_torch_module(value: object) -> bool:
    return _derives(type(value), "torch.nn", "Module")


def is_random_key(value: Any) -> bool:
    """One of JAX's typed keys, or the type of one."""
    if not (_derives(type(value), "jax", "Array") or is_only_a_type(value)):
        return False
    dtypes = sys.modules["jax"].dtypes
    return bool(dtypes.issubdtype(value.dtype, dtypes.prng_key))


def is_only_a_type(value: object) -> bool:
    return _derives(type(value), "jax", "ShapeDtypeStruct")


def _convert_scalar(value: complex, port: Port) -> NDArray[Any]:
    """A Python number takes the input's type, as long as that is of its kind or a wider one."""
    dtype = dtype_named(port.dtype)
    widest = {"b": 0, "i": 1, "u": 1, "c": 3}.get(dtype.kind, 2)
    if port.shape or PYTHON_SCALARS.index(type(value)) > widest:
        raise Error(f"argument '{port.name}': expected {port}, got {type(value).__name__}")
    try:
        return np.array(value, dtype)
    except OverflowError:
        raise Error(f"argument '{port.name}': {value} does not fit {port.dtype}") from None


def convert(value: Any, port: Port, narrow: bool) -> NDArray[Any]:
    """A dense host copy of `value` in the port's type. With `narrow`, 64-bit types are accepted."""
    if type(value) in PYTHON_SCALARS:
        return _convert_scalar(value, port)

    array = _to_numpy(value, port)
    name = array.dtype.name
    narrowed = narrow and NARROWED.get(name) == port.dtype
    if (name != port.dtype and not narrowed) or not port.accepts(array.shape):
        got = Port(port.name, name, array.shape, ())
        raise Error(f"argument '{port.name}': expected {port}, got {got}")

    copy = np.array(array, dtype_named(port.dtype), order="C")
    if narrowed and array.dtype.kind in "iu" and not np.array_equal(copy, array):
        raise Error(f"argument '{port.name}': its {name} values do not fit {port.dtype}")
    return copy
