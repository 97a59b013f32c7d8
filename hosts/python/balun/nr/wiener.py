"""The default channel estimator: a Wiener filter that learns its channel from the slot itself.

An allocation is cut into segments of up to 16 PRB, and each is expanded in a basis of its own
length. The basis functions resemble cosines whose delay rises with their number, but they fit
slopes and curves at the segment's ends, so nothing rings there as it does after an FFT. The mean
power of each coefficient is thus a delay profile, the last ones hold noise alone, and each is kept
as far as it stands above that. The same is done in time, with a DCT across the occasions.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from balun.nr._arrays import pick, power, reciprocal
from balun.nr._phasor import phasor
from balun.nr.pilots import PILOTS_PER_PRB, PLACES, Offsets, Pilots, across_occasions

_LONGEST = 16  # PRBs in a segment
_COEFFICIENTS_PER_PRB = 3  # for one port: they reach 1.8 prefixes either side of the mean delay
_MOST_SHIFT = 4  # subcarriers from CDM group 0 to the last


class _Bases(NamedTuple):
    """Each is indexed by [shared, DMRS type, log2 of the segment's PRBs]."""

    analysis: NDArray[np.float32]  # [..., pilot, coefficient]
    synthesis: NDArray[np.float32]  # [..., coefficient, subcarrier + _MOST_SHIFT]
    noise_shares: NDArray[np.float32]  # [..., coefficient]: weights that average the last ones
    margins: NDArray[np.float32]  # [..., coefficient]: in standard deviations of the noise


def _correlation(distance: NDArray[np.int_]) -> NDArray[np.float64]:
    """Between subcarriers, over delay spreads from 1.4% to 50% of the prefix, mostly small."""
    spreads = np.geomspace(0.001, 0.035, 8)
    shares = spreads**-2 / (spreads**-2).sum()
    return np.asarray(np.exp(-2 * (np.pi * spreads * distance[..., None]) ** 2) @ shares)


@functools.cache
def _bases(longest: int, ports: int) -> _Bases:
    """The eigenvectors of the pilots' covariance, and what each implies for every subcarrier."""
    count = max(ports * _COEFFICIENTS_PER_PRB * longest, 6 * min(longest, 4))
    kinds = (ports, 2, longest.bit_length())
    bases = _Bases(
        np.zeros((*kinds, 6 * longest, count), np.float32),
        np.zeros((*kinds, count, 12 * longest + _MOST_SHIFT), np.float32),
        np.zeros((*kinds, count), np.float32),
        np.zeros((*kinds, count), np.float32),
    )
    for kind in np.ndindex(kinds):
        shared, dmrs_type, log_prb = kind
        prb, place = np.indices((1 << log_prb, int(PILOTS_PER_PRB[dmrs_type]))).reshape(2, -1)
        at, cover = 12 * prb + PLACES[dmrs_type, place], (-1) ** place
        covariance = _correlation(at[:, None] - at) * (1 + shared * np.outer(cover, cover))
        values, vectors = np.linalg.eigh(covariance)
        values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]

        subcarriers = np.arange(-_MOST_SHIFT, 12 << log_prb)
        implied = vectors.T @ _correlation(at[:, None] - subcarriers) / (values[:, None] + 1e-7)
        n_used, n_noisy = len(values), max(1, len(values) // 5)
        bases.analysis[kind][6 * prb + place, :n_used] = vectors
        bases.synthesis[kind][:n_used, : len(subcarriers)] = implied
        bases.noise_shares[kind][n_used - n_noisy : n_used] = 1 / n_noisy

        # Where little shows at the pilots of much between them, taking noise for signal costs more.
        energies = (implied**2).sum(1)
        bases.margins[kind][:n_used] = 1.2 + 2 * np.log(np.maximum(energies / energies[0], 1))
    return bases


def _gains(profile: Array, noise: Array, margins: Array, samples: Array) -> Array:
    """Wiener's gains, less a margin for what noise alone shows in so few samples."""
    margins = margins * lax.rsqrt(jnp.maximum(samples, 1).astype(jnp.float32))
    return jnp.maximum(1 - (1 + margins) * noise * reciprocal(profile), 0)


def wiener(pilots: Pilots, offsets: Offsets) -> Array:
    """[antenna, occasion, subcarrier]: the channel, from the first subcarrier of the allocation."""
    antennas, occasions, most_prb, _ = pilots.values.shape
    longest = min(_LONGEST, 1 << most_prb.bit_length() - 1)
    bases = _bases(longest, 1 if pilots.is_shared is False else 2)

    # Segments have the longest length that fits, and the last moves back to end with the rest.
    log_prb = 31 - lax.clz(jnp.clip(pilots.n_prb, 1, longest))
    kind = (jnp.int32(pilots.is_shared), jnp.int32(pilots.is_type_2), log_prb)
    last_start, n_segments = pilots.n_prb - (1 << log_prb), ((pilots.n_prb - 1) >> log_prb) + 1

    def start_of(segment: Array) -> Array:
        return jnp.minimum(segment << log_prb, last_start)

    segment = jnp.arange(max(2, -(-most_prb // longest)))[:, None]
    prb = jnp.arange(longest)
    cut = pick(pilots.values, slice(None), slice(None), start_of(segment) + prb)
    cut = jnp.where(((segment < n_segments) & (prb < 1 << log_prb))[..., None], cut, 0)
    centred = cut * phasor(offsets.delay * (12 * prb[:, None] + pilots.subcarriers))

    in_time = across_occasions(pilots, offsets)
    by_occasion = centred.reshape(*cut.shape[:3], -1) @ pick(bases.analysis, *kind)
    coefficients = jnp.einsum("do,aosc->adsc", in_time, by_occasion)

    # Summed over each segment first, the profile is little for every PRB to read.
    profile = power(coefficients).sum(0).sum(1)
    noise = (profile * pick(bases.noise_shares, *kind)).sum() / jnp.maximum(pilots.n_occasions, 1)
    gains = _gains(profile, noise, pick(bases.margins, *kind), antennas * n_segments)

    subcarrier = jnp.arange(12 * longest)
    shapes = lax.dynamic_slice_in_dim(
        pick(bases.synthesis, *kind), _MOST_SHIFT - pilots.subcarriers[0], 12 * longest, 1
    )
    by_order = (coefficients * gains[:, None]) @ shapes
    channel = jnp.einsum("do,adsk->aosk", in_time.conj(), by_order)
    slope = lax.optimization_barrier(phasor(-offsets.delay * subcarrier))
    channel = (channel * slope).reshape(*cut.shape[:4], 12)

    prb = jnp.arange(most_prb)
    segment = prb >> log_prb
    channel = pick(channel, slice(None), slice(None), segment, prb - start_of(segment))
    return channel.reshape(antennas, occasions, -1)
