"""Short programs that each lean on one idiom: a recurrence, a gather, a window, a small solve.

They have the format of programs.py, whose builders are whole processing chains. Here a slow result
points at one thing that the compiler does badly. `python compare.py idioms.py` checks and times
them.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from programs import Program, complex_noise, real_noise

Pair = tuple[Array, Array]


def loud_noise(seed: int, *shape: int) -> np.ndarray:
    """Complex, with unit variance in each part."""
    return complex_noise(seed, *shape) * np.float32(np.sqrt(2))


# ---- Recurrences


def one_pole() -> Program:
    """A one-pole smoother over 20,000 samples: the smallest loop body there is."""

    def step(level: Array, x: Array) -> Pair:
        level = 0.9 * level + 0.1 * x
        return level, level

    def run(samples: Array) -> Array:
        return lax.scan(step, jnp.float32(0), samples)[1]

    return run, (real_noise(50, 20000),)


def stereo_biquads() -> Program:
    """Four second-order sections in transposed direct form II, with their state in one array."""
    sections = np.array([[0.2, 0.4, 0.2, -0.5, 0.3]] * 4, np.float32)

    def step(state: Array, x: Array) -> Pair:
        updated = []
        for i, (b0, b1, b2, a1, a2) in enumerate(sections):
            y = b0 * x + state[i, 0]
            updated.append(jnp.stack([b1 * x - a1 * y + state[i, 1], b2 * x - a2 * y]))
            x = y
        return jnp.stack(updated), x

    def run(audio: Array) -> Array:
        return lax.scan(step, jnp.zeros((4, 2, 2)), audio)[1]

    return run, (real_noise(51, 8000, 2),)


def costas_loop() -> Program:
    """Carrier recovery for 5,000 BPSK symbols, with a sine, a cosine and a tanh in the loop."""

    def step(state: Pair, symbol: Array) -> tuple[Pair, Array]:
        phase, frequency = state
        turned = symbol * jnp.exp(-1j * phase)
        error = jnp.tanh(turned.real) * turned.imag
        return (phase + frequency + 0.05 * error, frequency + 0.001 * error), turned

    def run(symbols: Array) -> Array:
        return lax.scan(step, (jnp.float32(0), jnp.float32(0)), symbols)[1]

    received = np.sign(real_noise(52, 5000)) * np.exp(0.3j) + 0.1 * loud_noise(53, 5000)
    return run, (received.astype(np.complex64),)


def feedback_comb() -> Program:
    """An echo of 100 ms from a circular buffer, of which each step changes one sample."""
    delay = 4410

    def step(state: Pair, x: Array) -> tuple[Pair, Array]:
        line, position = state
        y = x + 0.7 * line[position]
        return (line.at[position].set(y), (position + 1) % delay), y

    def run(samples: Array) -> Array:
        return lax.scan(step, (jnp.zeros(delay), 0), samples)[1]

    return run, (real_noise(54, 10000),)


def levinson_durbin() -> Program:
    """Linear prediction of order 16 for 1,000 frames, indexed by the loop's counter."""
    length, terms = 320, 17

    def predictor(frame: Array) -> Array:
        lags = jnp.stack([frame[: length - k] @ frame[k:] for k in range(terms)]).at[0].mul(1.01)

        def raise_order(order: Array, state: Pair) -> Pair:
            a, error = state
            n = jnp.arange(terms)
            reflection = -jnp.sum(jnp.where(n < order, a * lags[(order - n) % terms], 0)) / error
            a = a + jnp.where(n <= order, reflection * a[(order - n) % terms], 0)
            return a, error * (1 - reflection * reflection)

        return lax.fori_loop(1, terms, raise_order, (jnp.zeros(terms).at[0].set(1), lags[0]))[0]

    return jax.vmap(predictor), (real_noise(55, 1000, length),)


def viterbi_metrics() -> Program:
    """Add, compare and select over 64 states and 500 steps, for 64 code words."""
    states = np.arange(64)
    predecessors = np.stack([states // 2, states // 2 + 32], 1)
    branch_bits = np.sign(real_noise(56, 64, 2, 2))

    def step(metrics: Array, llrs: Array) -> tuple[Array, None]:
        metrics = (metrics[predecessors] + branch_bits @ llrs).max(1)
        return metrics - metrics.max(), None

    def forward(word: Array) -> Array:
        return lax.scan(step, jnp.zeros(64), word)[0]

    return jax.vmap(forward), (real_noise(57, 64, 500, 2),)


def gru_layer() -> Program:
    """A gated recurrent unit of width 64, over 200 steps of 8 sequences."""
    width = 64
    input_weights, state_weights = real_noise(58, 2, width, 3 * width) / 8

    def step(state: Array, x: Array) -> Pair:
        new, old = x @ input_weights, state @ state_weights
        gates = jax.nn.sigmoid(new[:, : 2 * width] + old[:, : 2 * width])
        reset, keep = jnp.split(gates, 2, 1)
        candidate = jnp.tanh(new[:, 2 * width :] + reset * old[:, 2 * width :])
        state = (1 - keep) * candidate + keep * state
        return state, state

    def run(sequences: Array) -> Array:
        return lax.scan(step, jnp.zeros((8, width)), sequences)[1]

    return run, (real_noise(59, 200, 8, width),)


# ---- Gathers


def delay_and_sum() -> Program:
    """The power in 91 beams from 16 microphones, with delays of whole samples from a table."""
    delays = np.random.default_rng(60).integers(0, 64, (91, 16, 1))
    microphones = np.arange(16)[None, :, None]

    def run(audio: Array) -> Array:
        beams = audio[microphones, delays + jnp.arange(8000)].mean(1)
        return (beams**2).mean(-1)

    return run, (real_noise(61, 16, 8064),)


def backprojection() -> Program:
    """An image of 128 by 128 from 64 pulses, interpolated at ranges known only at run time."""
    pixels = np.linspace(-1, 1, 128).astype(np.float32)
    antennas = np.linspace(-2, 2, 64).astype(np.float32)

    def run(echoes: Array, standoff: Array) -> Array:
        along, across = pixels[:, None, None] - antennas, pixels[None, :, None] + standoff
        distance = jnp.sqrt(along**2 + across**2)
        position = distance * 100
        gate = jnp.floor(position).astype(int)
        weight = position - gate

        pulse = jnp.arange(64)
        echo = echoes[pulse, gate] * (1 - weight) + echoes[pulse, gate + 1] * weight
        return (echo * jnp.exp(5j * distance)).sum(-1)

    echoes = np.exp(1j * np.linspace(0, 9, 64 * 1024)).reshape(64, 1024)
    return run, (echoes.astype(np.complex64), np.float32(3))


# ---- Windows and convolutions


def cic_decimator() -> Program:
    """Three moving averages of 32 samples, of whose result one sample in 32 is kept."""

    def run(x: Array) -> Array:
        for _ in range(3):
            x = lax.reduce_window(x, 0.0, lax.add, (1, 32), (1, 1), "VALID") / 32
        return x[:, ::32]

    return run, (real_noise(62, 8, 1 << 17),)


def upsampler() -> Program:
    """Interpolation by 4 with 64 taps, as a convolution whose input is dilated with zeros."""
    taps = real_noise(63, 1, 1, 64)

    def run(x: Array) -> Array:
        return lax.conv_general_dilated(x, taps, (1,), [(63, 63)], lhs_dilation=(4,))

    return run, (real_noise(64, 4, 1, 50000),)


def depthwise_block() -> Program:
    """A dilated convolution of each of 64 channels, a tanh, and a convolution that mixes them."""
    depthwise, mixing = real_noise(65, 64, 1, 9), real_noise(66, 64, 64, 3) / 10

    def run(x: Array) -> Array:
        x = lax.conv_general_dilated(
            x, depthwise, (1,), "SAME", rhs_dilation=(4,), feature_group_count=64
        )
        return lax.conv_general_dilated(jnp.tanh(x), mixing, (1,), "SAME")

    return run, (real_noise(67, 2, 64, 8000),)


# ---- Transforms


def welch_spectrum() -> Program:
    """The power spectral density of 16 channels, as the library's own function spells it."""

    def run(x: Array) -> Array:
        return jax.scipy.signal.welch(x, nperseg=1024)[1]

    return run, (real_noise(68, 16, 1 << 16),)


def hilbert_envelope() -> Program:
    """The magnitude of the analytic signal, by FFTs of 48,000."""
    one_sided = np.r_[1, 2 * np.ones(23999), 1, np.zeros(23999)].astype(np.float32)

    def run(audio: Array) -> Array:
        return jnp.abs(jnp.fft.ifft(jnp.fft.fft(audio) * one_sided))

    return run, (real_noise(69, 4, 48000),)


def cross_ambiguity() -> Program:
    """The Doppler spectrum of 8,192 samples at each of 128 delays, from a mapped roll."""

    def run(echo: Array, reference: Array) -> Array:
        products = jax.vmap(lambda lag: echo * jnp.roll(reference, lag).conj())(jnp.arange(128))
        return jnp.abs(jnp.fft.fftshift(jnp.fft.fft(products), -1))

    return run, (loud_noise(70, 8192), loud_noise(71, 8192))


# ---- Softmaxes and small matrices


def particle_weights() -> Program:
    """The mean of 20,000 particles, weighted by their likelihood under 32 measurements."""

    def run(particles: Array, measurements: Array) -> Array:
        distances = ((particles[:, None] - measurements) ** 2).sum(-1)
        return jax.nn.softmax(jax.nn.logsumexp(-distances, 1)) @ particles

    return run, (real_noise(72, 20000, 4), real_noise(73, 32, 4))


def mmse_detector() -> Program:
    """20,000 regularized solves for 4 layers on 8 antennas, by LU with pivoting."""

    def run(channel: Array, received: Array) -> Array:
        matched = channel.conj().mT
        gram = matched @ channel + 0.5 * jnp.eye(4)
        return jnp.linalg.solve(gram, matched @ received[..., None])[..., 0]

    return run, (loud_noise(74, 20000, 8, 4), loud_noise(75, 20000, 8))


def half_attention() -> Program:
    """Eight heads of attention over 512 tokens in float16, with the softmax in float32."""

    def run(queries: Array, keys: Array, values: Array) -> Array:
        weights = jax.nn.softmax((queries @ keys.mT).astype(jnp.float32) / 8)
        return weights.astype(queries.dtype) @ values

    return run, tuple(real_noise(76, 3, 8, 512, 64).astype(np.float16))


WORKLOADS = [
    one_pole, stereo_biquads, costas_loop, feedback_comb, levinson_durbin, viterbi_metrics,
    gru_layer, delay_and_sum, backprojection, cic_decimator, upsampler, depthwise_block,
    welch_spectrum, hilbert_envelope, cross_ambiguity, particle_weights, mmse_detector,
    half_attention,
]  # fmt: skip
