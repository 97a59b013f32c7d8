"""Arguments that belong to other libraries: lending them through DLPack, or copying them.

Nothing here imports JAX, PyTorch or CuPy. Whoever has one of their arrays has imported them.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from balun._array import DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED, LEGACY_STREAM, Array
from balun._core import Error
from balun._info import Port, dtype_named

PYTHON_SCALARS = (bool, int, float, complex)

# What JAX makes of 64-bit arguments unless jax_enable_x64 is set.
NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}

# A capsule, the stream on which its owner goes on working if we know it, and whether it is JAX's.
Loan = tuple[object, int | None, bool]


def is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def lend(value: Any, gpu: int | None, stream: int) -> Loan | None:
    """Export `value` for use on `stream`, unless it has to be copied. `gpu` is None on a CPU."""
    if not hasattr(value, "__dlpack__") or isinstance(value, np.ndarray | Array):
        return None
    from_jax = is_instance(value, "jax", "Array")
    if from_jax and (value.is_deleted() or len(value.devices()) > 1):
        return None

    kind, ordinal = value.__dlpack_device__()
    on_host = kind in (DL_CPU, DL_CUDA_HOST)
    if not on_host and (kind not in (DL_CUDA, DL_CUDA_MANAGED) or ordinal != gpu):
        return None

    try:
        if from_jax:  # once ready it stays so, which lets later calls on any stream skip all this
            return value.block_until_ready().__dlpack__(), None, True
        value, own_stream = _dense(value, on_host)
        return value.__dlpack__(stream=None if on_host else stream), own_stream, False
    except BufferError:
        return None


def _dense(value: Any, on_host: bool) -> tuple[Any, int | None]:
    """`value` in row-major order, and its library's current stream."""
    if is_instance(value, "torch", "Tensor"):
        value = value.detach().resolve_conj().resolve_neg().contiguous()
        if on_host:
            return value, None
        current = sys.modules["torch"].cuda.current_stream(value.device)
        return value, current.cuda_stream or LEGACY_STREAM

    if is_instance(value, "cupy", "ndarray"):
        with value.device:
            current = sys.modules["cupy"].cuda.get_current_stream()
            return value.astype(value.dtype, order="C", copy=False), current.ptr or LEGACY_STREAM
    return value, None


def _to_numpy(value: Any, port: Port) -> NDArray[Any]:
    if is_instance(value, "torch", "Tensor"):
        torch = sys.modules["torch"]
        if value.dtype == torch.bfloat16:
            return _to_numpy(value.detach().view(torch.int16), port).view(dtype_named("bfloat16"))
        return np.asarray(value.numpy(force=True))
    if is_instance(value, "cupy", "ndarray"):
        return np.asarray(value.get())
    if is_instance(value, "jax", "Array") and value.is_deleted():
        raise Error(f"argument '{port.name}' has been deleted or donated")

    if not _is_array(value):
        raise Error(f"argument '{port.name}': expected {port}, got {type(value).__name__}")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        on_host = value.__dlpack_device__()[0] == DL_CPU
        return np.from_dlpack(value) if on_host else np.from_dlpack(value, device="cpu")
    return np.asarray(value)


def _is_array(value: object) -> bool:
    protocols = ("__array__", "__array_interface__", "__dlpack__")
    return isinstance(value, memoryview) or any(hasattr(value, name) for name in protocols)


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
