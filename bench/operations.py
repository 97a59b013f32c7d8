"""Single operations of jax.numpy, each at a usual size and at ten times as many elements.

Whole programs hide a slow operation among fast ones; these show it. Run them with compare.py.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from programs import Program, complex_noise, real_noise


def integers(seed: int, count: int, below: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(below, size=count, dtype=np.int32)


def positive_matrices(count: int, n: int) -> np.ndarray:
    a = real_noise(1, count, n, 2 * n)
    return a @ a.mT / n


def histogram(scale: int) -> Program:
    def run(x: Array) -> Array:
        return jnp.histogram(x, 256, (-4, 4))[0]

    return run, (np.round(real_noise(2, 100_000 * scale) * 64) / 64 + 1 / 128,)


def segment_sum(scale: int) -> Program:
    def run(rows: Array, segments: Array) -> Array:
        return jax.ops.segment_sum(rows, segments, 500)

    return run, (real_noise(3, 10_000 * scale, 16), integers(4, 10_000 * scale, 500))


def permute_by_scatter(scale: int) -> Program:
    def run(x: Array, places: Array) -> Array:
        return jnp.zeros_like(x).at[places].set(x, unique_indices=True)

    places = np.random.default_rng(5).permutation(50_000 * scale).astype(np.int32)
    return run, (real_noise(6, places.size), places)


def nonzero(scale: int) -> Program:
    def run(x: Array) -> Array:
        return jnp.nonzero(x > 3, size=256 * scale)[0].astype(jnp.float32)

    return run, (real_noise(7, 100_000 * scale),)


def sort(scale: int) -> Program:
    return (lambda x: jnp.sort(x)), (real_noise(8, 30_000 * scale),)


def row_medians(scale: int) -> Program:
    return (lambda x: jnp.median(x, axis=1)), (real_noise(9, 200 * scale, 501),)


def top_k(scale: int) -> Program:
    return (lambda x: lax.top_k(x, 8)[0]), (real_noise(10, 16, 10_000 * scale),)


def interpolate(scale: int) -> Program:
    knots = np.linspace(-5, 5, 1000, dtype=np.float32)
    return (lambda x, y: jnp.interp(x, knots, y)), (real_noise(11, 100_000 * scale), np.sin(knots))


def running_sum(scale: int) -> Program:
    return (lambda x: jnp.cumsum(jnp.abs(x))), (real_noise(12, 200_000 * scale),)


def argmax(scale: int) -> Program:
    def run(x: Array) -> Array:
        return jnp.argmax(jnp.abs(x)).astype(jnp.float32)

    return run, (complex_noise(13, 200_000 * scale),)


def random_normal(scale: int) -> Program:
    def run(x: Array) -> Array:
        return x + jax.random.normal(jax.random.key(0), x.shape)

    return run, (real_noise(14, 200_000 * scale),)


def transpose(scale: int) -> Program:
    return (lambda x: x.T), (complex_noise(15, 300 * scale, 1000),)


def fft_2d(scale: int) -> Program:
    return (lambda x: jnp.fft.fft2(x)), (complex_noise(16, 128 * scale, 1024),)


def product(scale: int) -> Program:
    return (lambda a, b: a @ b), (real_noise(17, 200 * scale, 512), real_noise(18, 512, 512))


def half_product(scale: int) -> Program:
    run, matrices = product(scale)
    return run, tuple(x.astype(np.float16) for x in matrices)


def convolve_2d(scale: int) -> Program:
    def run(x: Array, kernels: Array) -> Array:
        return lax.conv(x, kernels, (1, 1), "SAME")

    return run, (real_noise(19, scale, 16, 56, 56), real_noise(20, 32, 16, 3, 3))


def cholesky(scale: int) -> Program:
    return (lambda a: jnp.linalg.cholesky(a)), (positive_matrices(scale, 96),)


def solve(scale: int) -> Program:
    arguments = positive_matrices(scale, 96), real_noise(21, scale, 96, 4)
    return (lambda a, b: jnp.linalg.solve(a, b)), arguments


def eigenvalues(scale: int) -> Program:
    return (lambda a: jnp.linalg.eigvalsh(a)), (positive_matrices(scale, 96),)


def singular_values(scale: int) -> Program:
    return (lambda a: jnp.linalg.svdvals(a)), (real_noise(22, 4 * scale, 48, 32),)


def at_scale(build: Callable[[int], Program], scale: int) -> Callable[[], Program]:
    def scaled() -> Program:
        return build(scale)

    scaled.__name__ = build.__name__ + ("" if scale == 1 else f"_x{scale}")
    scaled.__module__ = __name__
    return scaled


OPERATIONS = [
    histogram, segment_sum, permute_by_scatter, nonzero, sort, row_medians, top_k, interpolate,
    running_sum, argmax, random_normal, transpose, fft_2d, product, half_product, convolve_2d,
    cholesky, solve, eigenvalues, singular_values,
]  # fmt: skip
WORKLOADS = [at_scale(build, scale) for build in OPERATIONS for scale in (1, 10)]
