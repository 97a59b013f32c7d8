"""Time what one more custom op adds to an engine.

The op's kernel only adds 1 to a few numbers, so its whole time bounds the overhead from above.
"""

import argparse
from collections.abc import Callable

import jax
import numpy as np

import balun

SIZE, SHORT, LONG = 32, 8, 40

CUDA = balun.CudaSource(
    'extern "C" __global__ void bump(float *x, float *y) { y[threadIdx.x] = x[threadIdx.x] + 1; }',
    groups=1,
    lanes=SIZE,
)
C = f"void bump(float *x, float *y) {{ for (int i = 0; i < {SIZE}; i++) y[i] = x[i] + 1; }}"


def bump_anywhere(k: balun.Tape, x: balun.Buffer, y: balun.Buffer) -> None:
    with k.parallel(SIZE) as i:
        y[i] = x[i] + 1


def bump(x: jax.Array) -> jax.Array:
    return x + 1


def time_chain(op: Callable[[jax.Array], jax.Array], length: int, device: str) -> float:
    def chain(x: jax.Array) -> jax.Array:
        for _ in range(length):
            x = op(x)
        return x

    x = np.zeros(SIZE, np.float32)
    engine = balun.compile(chain, x, device=device)
    np.testing.assert_array_equal(engine(x), x + length)
    return engine.benchmark(x).device_us


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device

    for name, declare in (
        ("source", balun.custom_op(cuda=CUDA, c=C)),
        ("portable kernel", balun.custom_op(kernel=bump_anywhere)),
    ):
        short, long = (time_chain(declare(bump), length, device) for length in (SHORT, LONG))
        print(f"{name:20}{(long - short) / (LONG - SHORT):6.2f} us for each op")


if __name__ == "__main__":
    main()
