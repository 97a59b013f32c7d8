"""A 5G NR uplink receiver in plain JAX, from a slot's resource grid to 16QAM symbols.

The slot has 273 resource blocks and one layer, with DMRS of type 1 on symbols 2 and 11 and no data
beside it. Nothing here knows of Balun: `balun.jit(receive)` and `jax.jit(receive)` both run it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve
from jax.typing import ArrayLike
from numpy.typing import NDArray

N_PRB, N_SYMBOLS = 273, 14
N_SUBCARRIERS, N_PILOTS = 12 * N_PRB, 6 * N_PRB
DMRS_SYMBOLS = [2, 11]
DATA_SYMBOLS = [symbol for symbol in range(N_SYMBOLS) if symbol not in DMRS_SYMBOLS]

DELAY_BINS = 2048
MAX_DELAY = 144  # in bins: half the cyclic prefix
MARGIN = 64  # pilots made up beyond each edge of the band


class Received(NamedTuple):
    equalised: Array  # [data symbol, subcarrier]
    decided: Array  # the nearest points of the constellation


def gold_tables(length: int) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """TS 38.211 5.2.1 is linear in its seed: c[n] = x1[n] ^ parity(mask[n] & c_init)."""
    x1, mask = [1] + [0] * 30, [1 << bit for bit in range(31)]
    for n in range(1600 + length - 31):
        x1.append(x1[n + 3] ^ x1[n])
        mask.append(mask[n + 3] ^ mask[n + 2] ^ mask[n + 1] ^ mask[n])
    return np.array(x1[1600:], np.uint32), np.array(mask[1600:], np.uint32)


GOLD_X1, GOLD_MASK = gold_tables(2 * N_PILOTS)


def dmrs_seeds(slot: int, n_id: int, n_scid: int) -> NDArray[np.uint32]:
    """TS 38.211 6.4.1.1.1.1: c_init for each DMRS symbol."""
    symbols = N_SYMBOLS * slot + np.array(DMRS_SYMBOLS)
    seeds = 2**17 * (symbols + 1) * (2 * n_id + 1) + 2 * n_id + n_scid
    return np.asarray(seeds % 2**31, np.uint32)


def dmrs(seeds: ArrayLike) -> Array:
    """[DMRS symbol, pilot]: QPSK, 3 dB above the data as the other comb is empty."""
    bits = (jax.lax.population_count(GOLD_MASK & jnp.asarray(seeds)[:, None]) & 1) ^ GOLD_X1
    levels = 1 - 2 * bits.astype(jnp.float32)
    return jax.lax.complex(levels[:, 0::2], levels[:, 1::2])


def estimate_channel(raw: Array) -> Array:
    """[antenna, pilot] to [antenna, subcarrier], keeping only the delays that a path can have."""
    # A band that stopped dead would ring, so continue it along its slope and fade it out.
    fade = np.hanning(2 * MARGIN + 2)[1:-1].astype(np.float32)
    below = (2 * raw[:, :1] - raw[:, MARGIN:0:-1]) * fade[:MARGIN]
    above = (2 * raw[:, -1:] - raw[:, -2 : -MARGIN - 2 : -1]) * fade[MARGIN:]
    taps = jnp.fft.ifft(jnp.concatenate([below, raw, above], -1), DELAY_BINS)

    # Transforming back at twice the length fills in the subcarriers between the pilots.
    gap = jnp.zeros((len(raw), 2 * (DELAY_BINS - MAX_DELAY)), taps.dtype)
    kept = jnp.concatenate([taps[:, :MAX_DELAY], gap, taps[:, -MAX_DELAY:]], -1)
    return jnp.fft.fft(kept)[:, 2 * MARGIN : 2 * MARGIN + N_SUBCARRIERS]


def estimate_covariance(residual: Array) -> Array:
    """[antenna, DMRS symbol, pilot] to [PRB, antenna, antenna]: noise and interference."""
    antennas = len(residual)
    samples = residual.reshape(antennas, len(DMRS_SYMBOLS), N_PRB, 6)
    covariance = jnp.einsum("atps,btps->pab", samples, samples.conj()) / (6 * len(DMRS_SYMBOLS))

    # Twelve samples are few, so lean towards white noise.
    power = jnp.trace(covariance, axis1=1, axis2=2).real / antennas
    return covariance + (0.2 * power + 1e-9)[:, None, None] * jnp.eye(antennas)


def equalise(data: Array, channel: Array, covariance: Array) -> Array:
    """Interference rejection combining: x = h* R^-1 y / (h* R^-1 h)."""
    antennas = len(channel)
    h = channel.reshape(antennas, N_PRB, 12).transpose(1, 0, 2)
    weights = cho_solve((jnp.linalg.cholesky(covariance), True), h).conj()
    gain = (weights * h).real.sum(1)

    y = data.reshape(antennas, -1, N_PRB, 12)
    return (jnp.einsum("pas,atps->tps", weights, y) / gain).reshape(-1, N_SUBCARRIERS)


def decide_16qam(x: Array) -> Array:
    def nearest(axis: Array) -> Array:
        return jnp.clip(2 * jnp.floor(axis * 10**0.5 / 2) + 1, -3, 3) / 10**0.5

    return jax.lax.complex(nearest(x.real), nearest(x.imag))


def receive(grid: Array, seeds: Array) -> Received:
    """`grid` is complex64 [antenna, symbol, subcarrier]; `seeds` come from `dmrs_seeds`."""
    pilots = dmrs(seeds)
    observed = jnp.stack([grid[:, symbol, 0::2] for symbol in DMRS_SYMBOLS], 1)
    channel = estimate_channel((observed * pilots.conj() / 2).mean(1))
    covariance = estimate_covariance(observed - channel[:, None, 0::2] * pilots)

    equalised = equalise(grid[:, np.array(DATA_SYMBOLS)], channel, covariance)
    return Received(equalised, decide_16qam(equalised))
