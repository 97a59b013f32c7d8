"""An ECG analyser as an exported project, which runs without Balun.

    python ecg.py    # writes the project heart/, and a made-up record.ri16
    cmake -B build && cmake --build build && build/monitor < record.ri16

From 30 s of a converter's counts at 360 Hz it finds the beats, a histogram of their intervals, and
the three beats that are least like the others.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

import balun

RATE_HZ, SECONDS, MOST_BEATS, COUNTS_PER_MV = 360, 30, 90, 200


def band_pass(low_hz: float, high_hz: float, length: int) -> NDArray[np.float64]:
    t = (np.arange(length) - length // 2) / RATE_HZ
    ideal = high_hz * np.sinc(2 * high_hz * t) - low_hz * np.sinc(2 * low_hz * t)
    return np.asarray(2 / RATE_HZ * ideal * np.hamming(length))


def running_median(x: Array, width: int) -> Array:
    padded = jnp.pad(x, width // 2, mode="reflect")
    return jnp.median(padded[jnp.arange(x.size)[:, None] + jnp.arange(width)], axis=1)


def find_beats(x: Array) -> Array:
    """Their positions, and then -1s."""
    slope = jnp.asarray(jnp.gradient(jnp.convolve(x, band_pass(5, 15, 61), "same")))
    energy = jnp.convolve(slope**2, jnp.ones(55) / 55, "same")
    tallest = lax.reduce_window(energy, -jnp.inf, lax.max, (145,), (1,), "SAME")
    is_beat = (energy == tallest) & (energy > 0.3 * jnp.percentile(energy, 98))
    return jnp.nonzero(is_beat, size=MOST_BEATS, fill_value=-1)[0]


def analyse(counts: Array) -> dict[str, Array]:
    x = counts.astype(jnp.float32) / COUNTS_PER_MV
    x = x - running_median(x, 73)
    beats = find_beats(x)

    intervals_s = jnp.where(beats[1:] >= 0, jnp.diff(beats) / RATE_HZ, jnp.nan)
    histogram, _ = jnp.histogram(intervals_s, bins=17, range=(0.301, 2.001))

    shapes = x[beats[:, None] + jnp.arange(-36, 65)]
    template = jnp.nanmedian(jnp.where(beats[:, None] >= 0, shapes, jnp.nan), axis=0)
    distance = jnp.where(beats >= 0, jnp.linalg.norm(shapes - template, axis=1), 0)
    oddest = beats[lax.top_k(distance, 3)[1]]
    return {"bpm": 60 / jnp.nanmedian(intervals_s), "histogram": histogram, "oddest": oddest}


def record() -> NDArray[np.int16]:
    """About 75 beats a minute on a wandering baseline. Three of them are too wide."""
    rng = np.random.default_rng(0)
    t = np.arange(SECONDS * RATE_HZ) / RATE_HZ
    times_s = np.cumsum(rng.normal(0.8, 0.06, 35))
    mv = 0.4 * np.sin(2 * np.pi * 0.3 * t) + 0.02 * rng.normal(size=t.size)

    for number, at in enumerate(times_s):
        width_s = {5: 0.02, 17: 0.024, 23: 0.017}.get(number, 0.011)
        mv += 1.2 * np.exp(-(((t - at) / width_s) ** 2) / 2)
        mv += 0.25 * np.exp(-(((t - at - 0.25) / 0.05) ** 2) / 2)
    return np.asarray(np.round(COUNTS_PER_MV * mv), np.int16)


def main() -> None:
    counts = record()
    counts.tofile("record.ri16")
    balun.compile(analyse, counts, device="cpu").export("heart")


if __name__ == "__main__":
    main()
