"""Time the compiler from StableHLO text to a loaded engine, cold and then from the cache.

JAX's tracing is left out. A cold compilation starts from an empty cache, with CUDA's own cache off.
After the benchmark programs comes a chain of stages, and one ten times as long, to show how the
time grows with the length of a program.
"""

import argparse
import os
import sys
import tempfile
import time

import jax
import jax.numpy as jnp
from programs import Program, complex_noise
from report import select

import balun


def chain(stages: int) -> Program:
    """Equalizers, echoes and gain controls. No two stages are alike, so none can share code."""
    responses = complex_noise(0, stages, 512)

    def run(x: jax.Array) -> jax.Array:
        for stage, response in enumerate(responses):
            x = jnp.fft.ifft(jnp.fft.fft(x) * response)
            x = x + jnp.roll(x, stage + 1, -1) / (stage + 2)
            x = x / jnp.sqrt(jnp.mean(jnp.abs(x) ** 2, -1, keepdims=True))
        return x

    return run, (complex_noise(1, 64, 512),)


def lowered_text(program: Program) -> str:
    """Lowered for the platform that balun.compile picks for a function."""
    fn, args = program
    lowered = jax.jit(fn, keep_unused=True).trace(*args).lower(lowering_platforms=("tpu",))
    return lowered.as_text(debug_info=True)


def time_program(name: str, program: Program, device: str) -> float | None:
    """Print one row and return the cold time in seconds, or None if the program is refused."""
    text, seconds = lowered_text(program), []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["BALUN_CACHE_DIR"] = cache
        for _ in ("cold", "cached"):
            start = time.perf_counter()
            try:
                engine = balun.compile(text, device=device)
            except balun.Error as error:
                print(f"{name:18} {error}")
                return None
            seconds.append(time.perf_counter() - start)

    cold_s, cached_s = seconds
    print(f"{name:18} {len(engine.kernels):7} {cold_s:7.2f} {cached_s * 1e3:10.1f}", flush=True)
    return cold_s


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these programs")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--stages", type=int, default=2, help="of the short chain; 0 for no chains")
    options = parser.parse_args()
    builders = select(parser, options.names)

    # Opening the device and loading its compiler happen once, and belong to no program.
    os.environ.update(BALUN_CACHE_DIR="", CUDA_CACHE_DISABLE="1")
    balun.compile(jnp.negative, 1.0, device=options.device)

    print("program            kernels  cold s  cached ms")
    times = [time_program(build.__name__, build(), options.device) for build in builders]
    if options.stages > 0:
        short, long = (
            time_program(f"chain of {stages}", chain(stages), options.device)
            for stages in (options.stages, 10 * options.stages)
        )
        if short and long:
            print(f"ten times the length takes {long / short:.1f} times as long")
        times += [short, long]
    return None in times


if __name__ == "__main__":
    sys.exit(main())
