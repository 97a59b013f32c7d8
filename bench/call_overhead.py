"""Time a call of a trivial engine from Python, for each kind of argument."""

import argparse
import importlib.util
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import balun


def scale(x: jax.Array, gain: jax.Array) -> jax.Array:
    return x * gain


def report(name: str, run: Callable[..., Any], *argument_sets: Any) -> None:
    times = []
    for args in itertools.islice(itertools.cycle(argument_sets), 3000):
        start = time.perf_counter()
        run(*args).block_until_ready()
        times.append(time.perf_counter() - start)
    print(f"{name:32}{statistics.median(times) * 1e6:8.1f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device

    host = np.ones(16, np.float32), np.float32(2)
    in_jax = jax.device_put(host, jax.devices(device)[0])
    engine = balun.compile(scale, *host, device=device)
    print(f"{'launch and wait, in C':32}{engine.benchmark(*host).call_us:8.1f} us")

    report("balun.Array", engine, balun.jit(lambda *args: args, device)(*host))
    report("jax.Array, the same", engine, in_jax)
    report("jax.Array, new", engine, in_jax, [x + 1 for x in in_jax])
    report("NumPy", engine, host)
    if device == "cuda" and importlib.util.find_spec("cupy"):
        import cupy

        report("CuPy", engine, [cupy.array(x) for x in host])
    if device == "cuda" and importlib.util.find_spec("torch"):
        import torch

        report("PyTorch", engine, [torch.tensor(x, device="cuda") for x in host])
    report("jax.Array through balun.jit", balun.jit(scale, device), in_jax)
    report("jax.Array through jax.jit", jax.jit(scale), in_jax)


if __name__ == "__main__":
    main()
