"""Compile signal processing written in JAX into a few fused kernels for a GPU or a CPU."""

from balun._array import Array
from balun._compile import compile, jit, kernel, verify
from balun._core import Error
from balun._core import version as __version__
from balun._custom import CSource, CudaSource, CustomOp, custom_op
from balun._engine import Engine, load
from balun._info import Device, Kernel, Mismatch, Port, Timing, Tuning, devices
from balun._tape import Buffer, Tape

__all__ = [
    "Array",
    "Buffer",
    "CSource",
    "CudaSource",
    "CustomOp",
    "Device",
    "Engine",
    "Error",
    "Kernel",
    "Mismatch",
    "Port",
    "Tape",
    "Timing",
    "Tuning",
    "__version__",
    "compile",
    "custom_op",
    "devices",
    "jit",
    "kernel",
    "load",
    "verify",
]
