"""A custom op's source code, and how it is launched."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CudaSource:
    """An `extern "C"` kernel with the op's name, and the blocks, threads and shared memory."""

    source: str
    groups: int
    lanes: int
    local_bytes: int = 0


@dataclass(frozen=True)
class CSource:
    """A C function with the op's name. With `groups`, it also takes the number of one of them."""

    source: str
    groups: int = 0
