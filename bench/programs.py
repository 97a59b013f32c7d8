"""Programs from audio, radar, satellite navigation, array processing and tracking, in plain JAX.

They have the format of workloads.py, with other shapes and idioms: each builder returns
(function, arguments). Results are the soft values from before any decision, so that two correct
implementations agree. `python compare.py programs.py` checks and times them.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_factor, cho_solve, solve_triangular

Program = tuple[Callable[..., Array], tuple[Any, ...]]


def real_noise(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def complex_noise(seed: int, *shape: int) -> np.ndarray:
    return real_noise(seed, *shape, 2).view(np.complex64)[..., 0] / np.float32(np.sqrt(2))


def phasor(turns: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * turns).astype(np.complex64)


# ---- Audio


def mel_filters(bands: int, n_fft: int, rate_hz: float) -> np.ndarray:
    top = 2595 * np.log10(1 + rate_hz / 2 / 700)
    edges = 700 * (10 ** (np.linspace(0, top, bands + 2) / 2595) - 1)
    bins = np.fft.rfftfreq(n_fft, 1 / rate_hz)
    triangles = [np.interp(bins, edges[b : b + 3], [0, 1, 0]) for b in range(bands)]
    return np.stack(triangles, 1).astype(np.float32)


def mfcc() -> Program:
    """Speech features with deltas: eight clips of 4 s at 16 kHz, 25 ms frames every 10 ms."""
    mel = mel_filters(40, 512, 16000)

    def features(clip: Array) -> Array:
        clip = jnp.append(clip[0], clip[1:] - 0.97 * clip[:-1])
        starts = jnp.arange(0, clip.size - 399, 160)
        frames = jax.vmap(lambda start: lax.dynamic_slice(clip, (start,), (400,)))(starts)
        spectrum = jnp.abs(jnp.fft.rfft(frames * jnp.hamming(400), 512)) ** 2

        cepstrum = jax.scipy.fft.dct(jnp.log(spectrum @ mel + 1e-2), norm="ortho")[:, :13]
        cepstrum = (cepstrum - cepstrum.mean(0)) / cepstrum.std(0)
        return jnp.concatenate([cepstrum, jnp.gradient(cepstrum, axis=0)], -1)

    return jax.vmap(features), (real_noise(20, 8, 64000),)


def wiener_denoise() -> Program:
    """STFT, a Wiener gain from the noise in the first frames, and overlap-add: 10 s of stereo."""
    size, hop, count = 512, 128, 1250
    window = np.sqrt(np.hanning(size + 1)[:-1] / 2).astype(np.float32)

    def run(audio: Array) -> Array:
        index = hop * jnp.arange(count)[:, None] + jnp.arange(size)
        spectrum = jnp.fft.rfft(audio[:, index] * window)
        energy = jnp.abs(spectrum) ** 2

        snr = jnp.maximum(energy / energy[:, :32].mean(1, keepdims=True) - 1, 0.05)
        frames = jnp.fft.irfft(spectrum * snr / (1 + snr)) * window
        return jnp.zeros_like(audio).at[:, index].add(frames)

    t = np.arange(hop * (count - 1) + size)
    voice = np.sin(0.1 * t + 5 * np.sin(t / 900)) * (t > 8000)
    return run, ((voice + 0.3 * real_noise(21, 2, t.size)).astype(np.float32),)


def convolution_reverb() -> Program:
    """Uniformly partitioned overlap-save, block by block, with a frequency-domain delay line."""
    block, parts, channels = 256, 64, 2

    def run(blocks: Array, response: Array) -> Array:
        filters = jnp.fft.rfft(response.reshape(channels, parts, block), 2 * block)

        def step(state: tuple[Array, Array], new: Array) -> tuple[tuple[Array, Array], Array]:
            old, line = state
            line = jnp.roll(line, 1, axis=0).at[0].set(jnp.fft.rfft(jnp.concatenate([old, new])))
            return (new, line), jnp.fft.irfft((line * filters).sum(1))[:, block:]

        silence = jnp.zeros(block), jnp.zeros((parts, block + 1), jnp.complex64)
        return lax.scan(step, silence, blocks)[1].transpose(1, 0, 2).reshape(channels, -1)

    decay = np.exp(-np.arange(parts * block, dtype=np.float32) / 3000)
    return run, (real_noise(22, 188, block), real_noise(23, channels, decay.size) * decay)


def echo_canceller() -> Program:
    """Normalized LMS, sample by sample: one loudspeaker, four microphones, 256 taps."""
    taps, samples = 256, 8000

    def cancel(far: Array, microphone: Array) -> Array:
        def step(state: tuple[Array, Array], pair: tuple[Array, Array]) -> tuple[Any, Array]:
            (weights, history), (x, heard) = state, pair
            history = jnp.concatenate([x[None], history[:-1]])
            error = heard - weights @ history
            return (weights + 0.5 * error * history / (history @ history + 1), history), error

        return lax.scan(step, (jnp.zeros(taps), jnp.zeros(taps)), (far, microphone))[1]

    far = real_noise(24, samples)
    rooms = real_noise(25, 4, taps) * np.exp(-np.arange(taps) / 40) / 4
    echoes = np.stack([np.convolve(far, room)[:samples] for room in rooms])
    heard = (echoes + 0.1 * real_noise(26, 4, samples)).astype(np.float32)
    return jax.vmap(cancel, (None, 0)), (far, heard)


def gcc_phat() -> Program:
    """Whitened cross-correlation near lag zero, for each pair of eight microphones and frame."""
    first, second = np.triu_indices(8, 1)

    def run(frames: Array) -> Array:
        spectra = jnp.fft.rfft(frames, 2048)
        cross = spectra[:, first] * jnp.conj(spectra[:, second])
        correlation = jnp.fft.irfft(cross / (jnp.abs(cross) + 1))
        return jnp.concatenate([correlation[..., -32:], correlation[..., :33]], -1)

    talker = real_noise(27, 32, 1024)
    frames = np.stack([np.roll(talker, 3 * m, -1) for m in range(8)], 1)
    return run, (frames + real_noise(28, *frames.shape),)


def resampler() -> Program:
    """Polyphase conversion of 1 s of stereo from 44.1 to 48 kHz, with 32 taps in each phase."""
    up, down, taps = 160, 147, 32
    prototype = np.sinc((np.arange(up * taps) - up * taps / 2) / up) * np.kaiser(up * taps, 8)
    bank = jnp.asarray(prototype.reshape(taps, up).T, jnp.float32)

    def run(audio: Array) -> Array:
        newest, phase = jnp.divmod(jnp.arange(audio.shape[1] * up // down) * down, up)
        padded = jnp.pad(audio, ((0, 0), (taps, 0)))
        history = padded[:, newest[:, None] + taps - jnp.arange(taps)]
        return jnp.einsum("cnt,nt->cn", history, bank[phase])

    return run, (real_noise(29, 2, 44100),)


# ---- Radar


def pulse_cfar() -> Program:
    """Pulse compression by FFTs of 3,000, a two-pulse canceller, and cell-averaging CFAR."""
    samples, length, train, guard = 2700, 301, 24, 4
    cells = samples - length + 1
    chirp = phasor(0.4 * np.linspace(-1, 1, length) ** 2 * length / 4) * np.hamming(length)
    matched = np.fft.fft(chirp, samples + length - 1).conj().astype(np.complex64)

    def run(pulses: Array) -> Array:
        compressed = jnp.fft.ifft(jnp.fft.fft(pulses, matched.size) * matched)[:, :cells]
        energy = jnp.abs(jnp.diff(compressed, axis=0)) ** 2

        reach = train + guard
        total = jnp.cumsum(jnp.pad(energy, ((0, 0), (reach + 1, reach)), mode="reflect"), -1)
        sums = total[:, train:] - total[:, :-train]
        return energy / (jnp.maximum(sums[:, :cells], sums[:, -cells:]) / train)

    return run, (complex_noise(30, 128, samples),)


def stap() -> Program:
    """Space-time adaptive matched filter: 4 elements by 8 pulses, trained per range segment."""
    elements, pulses, gates = 4, 8, 128
    doppler = phasor(np.outer(np.arange(pulses), np.linspace(-0.5, 0.5, 16, endpoint=False)))
    steering = np.kron(doppler, phasor(0.1 * np.arange(elements))[:, None])

    def segment(x: Array) -> Array:
        covariance = x.T @ x.conj() / gates + 0.1 * jnp.identity(elements * pulses)
        weights = cho_solve(cho_factor(covariance, lower=True), steering)
        gain = jnp.einsum("nd,nd->d", steering.conj(), weights).real
        return jnp.abs(x @ weights.conj()) ** 2 / gain

    def run(cube: Array) -> Array:
        snapshots = cube.transpose(2, 1, 0).reshape(-1, gates, pulses * elements)
        return jax.vmap(segment)(snapshots).reshape(cube.shape[-1], -1)

    ridge = np.add.outer(np.arange(elements), np.arange(pulses))
    patches = phasor(ridge[..., None] * np.linspace(-0.4, 0.4, 12))
    clutter = patches @ complex_noise(31, 12, 64 * gates)
    return run, (clutter + complex_noise(32, *clutter.shape),)


def sar_image() -> Program:
    """Stripmap focusing by the reference function in the 2-D spectrum, then 2 by 2 looks."""
    lines, samples = 768, 1024

    def run(raw: Array, focus: Array) -> Array:
        along, across = jnp.meshgrid(
            jnp.fft.fftfreq(lines), jnp.fft.fftfreq(samples), indexing="ij"
        )
        carrier = 4 + across
        migration = along**2 / (carrier + jnp.sqrt(carrier**2 - along**2))
        reference = jnp.exp(1j * (200 * across**2 - focus * migration))

        image = jnp.abs(jnp.fft.ifft2(jnp.fft.fft2(raw) * reference))
        return image.reshape(lines // 2, 2, samples // 2, 2).mean((1, 3))

    return run, (complex_noise(33, lines, samples), np.float32(1500))


# ---- Satellite navigation


def spreading_codes(count: int) -> np.ndarray:
    """Random chips, with the length of a GPS C/A code."""
    return np.sign(real_noise(34, count, 1023))


def gnss_acquisition() -> Program:
    """Search every code phase of 4 satellites in 21 Doppler bins, over 2 ms at 4.092 MHz."""
    rate_hz, period = 4.092e6, 4092
    codes = np.repeat(spreading_codes(4), 4, -1)

    def run(samples: Array) -> Array:
        t = jnp.arange(samples.size) / rate_hz
        replicas = jnp.conj(jnp.fft.fft(codes))

        def search(doppler_hz: Array) -> Array:
            wiped = (samples * jnp.exp(-2j * jnp.pi * doppler_hz * t)).reshape(-1, 1, period)
            return (jnp.abs(jnp.fft.ifft(jnp.fft.fft(wiped) * replicas)) ** 2).sum(0)

        grid = jax.vmap(search, out_axes=1)(jnp.linspace(-5000, 5000, 21))
        return grid.max(1) / grid.mean((1, 2))[:, None]

    carrier = phasor(1500 / rate_hz * np.arange(2 * period))
    signal = 0.1 * np.tile(np.roll(codes[1], 700), 2) * carrier
    return run, (signal + complex_noise(35, signal.size),)


def gnss_tracking() -> Program:
    """Early, prompt and late correlators with a Costas loop: 8 channels over 20 ms."""
    period, epochs, channels = 4092, 20, 8
    codes = spreading_codes(channels)
    delays = np.arange(channels, dtype=np.int32) * 431
    doppler = np.linspace(-4, 4, channels)  # turns in one period

    def track(blocks: Array, code: Array, delay: Array, start_turns: Array) -> Array:
        n = jnp.arange(period)
        replicas = code[(n - delay + jnp.array([[2], [0], [-2]])) // 4 % 1023]

        def step(state: tuple[Array, Array], block: Array) -> tuple[tuple[Array, Array], Array]:
            phase, turns = state
            sums = replicas @ (block * jnp.exp(-2j * jnp.pi * (phase + turns * n / period)))
            error = sums[1].real * sums[1].imag / (jnp.abs(sums[1]) ** 2 + period) / (2 * jnp.pi)
            return ((phase + turns + 0.4 * error) % 1, turns + 0.05 * error), sums / period

        return lax.scan(step, (jnp.float32(0), start_turns), blocks)[1]

    def run(samples: Array) -> Array:
        blocks = samples.reshape(epochs, period)
        return jax.vmap(track, (None, 0, 0, 0))(blocks, codes, delays, jnp.float32(doppler))

    n = np.arange(epochs * period)
    chips = np.take_along_axis(codes, (n - delays[:, None]) // 4 % 1023, 1)
    signal = 0.2 * (chips * phasor(np.outer(doppler + 0.01, n / period))).sum(0)
    return run, (signal + complex_noise(36, n.size),)


# ---- Array processing


def music() -> Program:
    """The MUSIC spectrum of three sources on 12 elements, in each of 128 frequency bins."""
    elements, sources = 12, 3

    def manifold(degrees: np.ndarray) -> np.ndarray:
        return phasor(np.outer(np.arange(elements), np.sin(np.radians(degrees))) / 2)

    steering = manifold(np.linspace(-90, 90, 361))

    def spectrum(snapshots: Array) -> Array:
        _, vectors = jnp.linalg.eigh(jnp.cov(snapshots))
        distance = jnp.linalg.norm(vectors[:, :-sources].conj().T @ steering, axis=0)
        return -20 * jnp.log10(distance)

    waves = manifold(np.array([-35, 5, 28])) @ complex_noise(37, 128, sources, 100)
    return jax.vmap(spectrum), (waves + complex_noise(38, *waves.shape),)


def sidelobe_canceller() -> Program:
    """Least squares by QR: take from the main beam what 8 auxiliary elements can explain."""

    def run(auxiliary: Array, main: Array) -> Array:
        q, r = jnp.linalg.qr(auxiliary)
        weights = solve_triangular(r, q.conj().mT @ main[..., None])
        return main - (auxiliary @ weights)[..., 0]

    elements = complex_noise(39, 512, 48, 2) @ complex_noise(40, 512, 2, 9)
    elements = 3 * elements + complex_noise(41, *elements.shape)
    return run, (elements[..., 1:].copy(), elements[..., 0].copy())


# ---- Tracking


def kalman_bank() -> Program:
    """Constant-velocity Kalman filters for 128 targets, over 60 position fixes in 3-D."""
    dt = 0.1
    motion = np.kron([[1, dt], [0, 1]], np.eye(3)).astype(np.float32)
    process = np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(3)).astype(np.float32)
    observe = np.eye(3, 6, dtype=np.float32)

    def follow(fixes: Array, fix_covariance: Array) -> Array:
        def step(state: tuple[Array, Array], fix: Array) -> tuple[tuple[Array, Array], Array]:
            x, p = motion @ state[0], motion @ state[1] @ motion.T + process
            innovation = observe @ p @ observe.T + fix_covariance
            gain = jnp.linalg.solve(innovation, observe @ p).T

            x = x + gain @ (fix - observe @ x)
            keep = jnp.eye(6) - gain @ observe
            return (x, keep @ p @ keep.T + gain @ fix_covariance @ gain.T), x

        return lax.scan(step, (jnp.zeros(6), 10 * jnp.eye(6)), fixes)[1]

    spread = np.eye(3, dtype=np.float32) + 0.2 * real_noise(42, 128, 3, 3)
    paths = dt * np.cumsum(real_noise(43, 128, 1, 3) + real_noise(44, 128, 60, 3), 1)
    fixes = paths + real_noise(45, *paths.shape) @ spread.mT
    return jax.vmap(follow), (fixes, spread @ spread.mT)


WORKLOADS = [
    mfcc, wiener_denoise, convolution_reverb, echo_canceller, gcc_phat, resampler,
    pulse_cfar, stap, sar_image, gnss_acquisition, gnss_tracking, music, sidelobe_canceller,
    kalman_bank,
]  # fmt: skip
