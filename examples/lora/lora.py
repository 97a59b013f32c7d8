"""A LoRa receiver as a saved engine: it finds one frame in a capture, and demodulates it.

    python lora.py    # writes lora.balun, and a made-up capture.cf32
    cc receive.c $(pkg-config --cflags --libs balun) -o receive && ./receive lora.balun capture.cf32

The frame has spreading factor 9 at one sample a chip: 8 up-chirps, 2.25 down-chirps and 43 symbols.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

import balun

SAMPLES, CHIPS, PREAMBLE, SYMBOLS = 50_000, 512, 8, 43
UP = np.exp(1j * np.pi * (np.arange(CHIPS) ** 2 / CHIPS - np.arange(CHIPS))).astype(np.complex64)


def receive(x: Array) -> dict[str, Array]:
    def spectra(start: Array | int, count: int, chirp: NDArray[np.complex64]) -> Array:
        windows = lax.dynamic_slice(x, (start,), (count * CHIPS,)).reshape(count, CHIPS)
        return jnp.abs(jnp.fft.fft(windows * chirp.conj())) ** 2

    # The preamble is the run of windows that all peak in one bin.
    power = spectra(0, x.size // CHIPS, UP)
    runs = jax.vmap(lambda p: jnp.convolve(p, jnp.ones(PREAMBLE - 1), "valid"), 1, 1)(power)
    window, up_bin = jnp.unravel_index(jnp.argmax(runs), runs.shape)
    coarse = window * CHIPS - up_bin

    # The down-chirps after it tell a frequency offset from a delay.
    down = spectra(coarse + (PREAMBLE - 1) * CHIPS, 5, UP.conj())
    pairs = down[:-1] + down[1:]
    late, down_bin = jnp.unravel_index(jnp.argmax(pairs), pairs.shape)
    offset = jnp.where(down_bin < CHIPS // 2, down_bin, down_bin - CHIPS) // 2
    start = coarse + (PREAMBLE + 1 + late) * CHIPS + CHIPS // 4 + offset

    payload = jnp.roll(spectra(start, SYMBOLS, UP), -offset, axis=1)
    symbols = jnp.argmax(payload, axis=1).astype(jnp.uint16)
    noise = jnp.median(payload) / jnp.log(2)
    snr_db = 10 * jnp.log10(payload.max(1).mean() / noise / CHIPS)
    return {"start": start, "snr_db": snr_db, "symbols": symbols ^ (symbols >> 1)}


def capture(
    symbols: NDArray[np.int64], delay: int = 7_321, offset_bins: int = -11, snr_db: float = -8
) -> NDArray[np.complex64]:
    down = np.tile(UP.conj(), 3)[: 9 * CHIPS // 4]
    frame = np.concatenate([np.tile(UP, PREAMBLE), down, *(np.roll(UP, -s) for s in symbols)])
    turning = np.exp(2j * np.pi * offset_bins / CHIPS * np.arange(frame.size))

    noise = np.random.default_rng(0).normal(size=2 * SAMPLES).view(complex) / np.sqrt(2)
    x = noise * 10 ** (-snr_db / 20)
    x[delay : delay + frame.size] += frame * turning
    return np.asarray(x, np.complex64)


def main() -> None:
    x = capture(np.arange(SYMBOLS) * 11)
    x.tofile("capture.cf32")
    balun.compile(receive, x).save("lora.balun")


if __name__ == "__main__":
    main()
