"""The YIN pitch tracker as a saved stream: a pitch and a confidence for each 10 ms at 44.1 kHz.

    python pitch.py    # writes pitch.balun, and a made-up voice.rf32
    cc track.c $(pkg-config --cflags --libs balun) -o track && ./track pitch.balun < voice.rf32

The stream's history gives each step the samples before its own, and its state the last pitches.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

import balun

RATE_HZ, HOP, WINDOW, LAGS = 44100, 441, 1103, 735
SHORTEST_LAG, THRESHOLD = 20, 0.15


def step(recent: Array, x: Array) -> tuple[Array, Array]:
    def difference_at(lag: Array) -> Array:
        return jnp.sum((x[:WINDOW] - lax.dynamic_slice(x, (lag,), (WINDOW,))) ** 2)

    lags = jnp.arange(LAGS)
    difference = jax.vmap(difference_at)(lags)
    total = jnp.cumsum(difference)
    normal = jnp.where(total > 0, difference * lags / total, 1)

    # The period is the first dip, refined by a parabola.
    dips = (normal < THRESHOLD) & (normal <= jnp.roll(normal, -1)) & (lags >= SHORTEST_LAG)
    lag = jnp.clip(jnp.where(dips.any(), jnp.argmax(dips), jnp.argmin(normal)), 1, LAGS - 2)
    before, at, after = normal[lag - 1], normal[lag], normal[lag + 1]
    period = lag + (before - after) / (2 * (before - 2 * at + after) + 1e-9)

    recent = jnp.append(recent[1:], jnp.where(dips.any(), RATE_HZ / period, 0))
    return recent, jnp.stack([jnp.median(recent), 1 - at])[None]


def voice(seconds: float = 2) -> NDArray[np.float32]:
    """Six harmonics that glide half an octave up and down from 180 Hz."""
    t = np.arange(int(seconds * RATE_HZ)) / RATE_HZ
    phase = 2 * np.pi * np.cumsum(180 * 2 ** (0.5 * np.sin(2 * np.pi * 0.4 * t))) / RATE_HZ
    x = 0.3 * sum(np.sin(k * phase) / k for k in range(1, 7))
    return np.asarray(x + 0.01 * np.random.default_rng(0).normal(size=t.size), np.float32)


def main() -> None:
    voice().tofile("voice.rf32")
    tracker = balun.stream(step, np.zeros(5), np.float32, frame=HOP, history=WINDOW + LAGS - HOP)
    tracker.save("pitch.balun")


if __name__ == "__main__":
    main()
