"""Compile signal processing written in JAX into a few fused kernels for a GPU or a CPU."""

from balun import blocks
from balun._array import Array
from balun._compile import compile, jit, kernel, verify
from balun._core import Error
from balun._core import version as __version__
from balun._custom import CustomOp, custom_op
from balun._custom_source import CSource, CudaSource
from balun._engine import Engine, load
from balun._info import Device, Kernel, Mismatch, Port, Timing, Tuning, devices
from balun._pipeline import Pipeline, Runner, Statistics
from balun._profile import KernelProfile, Profile
from balun._stream import Stream, load_stream, stream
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
    "KernelProfile",
    "Mismatch",
    "Pipeline",
    "Port",
    "Profile",
    "Runner",
    "Statistics",
    "Stream",
    "Tape",
    "Timing",
    "Tuning",
    "__version__",
    "blocks",
    "compile",
    "custom_op",
    "devices",
    "jit",
    "kernel",
    "load",
    "load_stream",
    "stream",
    "verify",
]
