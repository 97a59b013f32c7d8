"""Compile signal processing written in JAX into a few fused kernels for a GPU or a CPU."""

from balun._array import Array
from balun._compile import compile, jit, kernel, verify
from balun._core import Error
from balun._core import version as __version__
from balun._engine import Engine, load
from balun._info import Device, Kernel, Mismatch, Port, Timing, Tuning, devices

__all__ = [
    "Array",
    "Device",
    "Engine",
    "Error",
    "Kernel",
    "Mismatch",
    "Port",
    "Timing",
    "Tuning",
    "__version__",
    "compile",
    "devices",
    "jit",
    "kernel",
    "load",
    "verify",
]
