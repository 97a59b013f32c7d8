"""The floor of a program on a device: the longer of the time for its bytes and for its flops.

The bytes are the arguments and the result, and their time is that of a plain copy which moves as
many, so it reflects the cache they fit in and the cost of one launch. The flops, counted by
flops.py, go at the rate of a large matrix product. Each ceiling is the best that any of the
libraries at hand reaches in this run.
"""

import math
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from compare import call_us, xla_kernels_us
from flops import count_flops

import balun


@dataclass(frozen=True)
class Floor:
    bytes: int
    flops: float
    bytes_us: float
    flops_us: float


def numpy_us(run: Callable[[], object]) -> float:
    return min(timeit.repeat(run, number=1, repeat=10)) * 1e6


class Ceilings:
    def __init__(self, device: str) -> None:
        self.device = device
        self.on_gpu = not device.startswith("cpu")

        single, half = self.product_rate(np.float32), self.product_rate(np.float16)
        # A processor without 16-bit arithmetic can always widen.
        self.flops_per_us = {"float32": single, "float16": max(single, half)}

    def xla_us(self, fn: Callable[..., Any], *host_args: np.ndarray) -> float:
        args = jax.device_put(host_args, jax.devices("gpu" if self.on_gpu else "cpu")[0])
        return xla_kernels_us(fn, args) if self.on_gpu else call_us(jax.jit(fn), args)

    def product_rate(self, dtype: type) -> float:
        n = 8192 if self.on_gpu else 1024
        a, b = np.random.default_rng(0).standard_normal((2, n, n), np.float32).astype(dtype)

        us = self.xla_us(lambda a, b: jnp.matmul(a, b, precision="highest"), a, b)
        if not self.on_gpu and dtype is np.float32:
            us = min(us, numpy_us(lambda: a @ b))
        return 2 * n**3 / us

    def copy_us(self, size_bytes: int) -> float:
        """Half of the bytes are read, and half written. A negation cannot be optimized away."""
        x = np.random.default_rng(0).random(max(1, size_bytes // 8), np.float32)
        our_us = balun.compile(jnp.negative, x, device=self.device).benchmark(x).device_us
        if self.on_gpu:
            return min(our_us, self.xla_us(jnp.negative, x))

        y = np.empty_like(x)
        return min(our_us, numpy_us(lambda: np.copyto(y, x)))

    def floor(self, fn: Callable[..., Any], args: Sequence[Any]) -> Floor:
        arrays = [*args, jax.eval_shape(fn, *args)]
        size_bytes = sum(math.prod(x.shape) * x.dtype.itemsize for x in arrays)

        flops = count_flops(fn, args)
        flops_us = sum(count / self.flops_per_us[dtype] for dtype, count in flops.items())
        return Floor(size_bytes, flops.total(), self.copy_us(size_bytes), flops_us)
