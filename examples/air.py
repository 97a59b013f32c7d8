"""What happens before the receiver: a random slot, and a multipath channel with noise."""

import numpy as np
from numpy.typing import NDArray

from receiver import DATA_SYMBOLS, DMRS_SYMBOLS, N_SUBCARRIERS, N_SYMBOLS, dmrs

Grid = NDArray[np.complex64]

SUBCARRIER_SPACING_HZ = 30e3
PATH_DELAYS_S = np.array([0, 30, 70, 120, 200, 330]) * 1e-9
PATH_POWERS_DB = np.array([0, -1, -3, -5, -8, -12])


def random_slot(rng: np.random.Generator, seeds: NDArray[np.uint32]) -> Grid:
    """[symbol, subcarrier] of 16QAM and DMRS."""
    i, q = 2 * rng.integers(4, size=(2, len(DATA_SYMBOLS), N_SUBCARRIERS)) - 3
    slot = np.zeros((N_SYMBOLS, N_SUBCARRIERS), np.complex64)
    slot[DATA_SYMBOLS] = (i + 1j * q) / np.sqrt(10)
    slot[DMRS_SYMBOLS, 0::2] = dmrs(seeds)
    return slot


def through_channel(rng: np.random.Generator, slot: Grid, antennas: int, snr_db: float) -> Grid:
    """[antenna, symbol, subcarrier]: Rayleigh paths of mean power 1 to each antenna, and noise."""

    def gaussian(*shape: int) -> NDArray[np.complex128]:
        return np.asarray((rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2))

    powers = 10 ** (PATH_POWERS_DB / 10)
    gains = gaussian(antennas, len(powers)) * np.sqrt(powers / powers.sum())
    frequencies_hz = SUBCARRIER_SPACING_HZ * np.arange(slot.shape[-1])
    response = gains @ np.exp(-2j * np.pi * np.outer(PATH_DELAYS_S, frequencies_hz))

    noise = gaussian(antennas, *slot.shape) * 10 ** (-snr_db / 20)
    return np.asarray(response[:, None] * slot + noise, np.complex64, order="C")
