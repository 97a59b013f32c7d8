"""Streams and blocks against SciPy and NumPy, whole and cut at random places."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal as sig
from numpy.testing import assert_allclose, assert_array_equal

import balun
from balun import blocks

TAPS = sig.firwin(31, 0.2)
LONG_TAPS = sig.firwin(401, 0.1)
COMPLEX_TAPS = TAPS * np.exp(0.3j * np.arange(31))
SOS = sig.butter(5, 0.2, output="sos")
NARROW = sig.butter(2, 0.001, output="sos") * [30, 30, 30, 1, 1, 1]


def noise(n, real=False, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(2 * n, np.float32)
    return x[:n] if real else x.view(np.complex64)


def tone(x, frequency, phase):
    return np.exp(1j * (2 * np.pi * frequency * np.arange(len(x)) + phase))


def resampled(x, up, down):
    return sig.upfirdn(TAPS, x, up, down)[: -(-len(x) * up // down)]


def demodulated(x):
    return np.r_[0, np.angle(x[1:] * x[:-1].conj())]


def controlled(x, rate, reference, gain, max_gain):
    y = np.empty_like(x)
    for i, sample in enumerate(x):
        y[i] = gain * sample
        gain = min(gain + rate * (reference - abs(y[i])), max_gain)
    return y


def check(stream, x, expected):
    """The tolerance is for float32 sums of samples near 1."""
    whole = np.concatenate([stream.push(x), stream.finish()])
    assert whole.shape == expected.shape
    assert_allclose(whole, expected, atol=2e-5, rtol=0)

    rng = np.random.default_rng(1)
    for longest in (3, 40, 700, 5000):
        cuts = np.cumsum(rng.integers(0, longest, 2 * len(x) // longest))
        pieces = [stream.push(piece) for piece in np.split(x, cuts)]
        assert (stream.samples_in, stream.samples_out) == (len(x), sum(map(len, pieces)))
        assert_allclose(np.concatenate([*pieces, stream.finish()]), whole, atol=4e-6, rtol=0)


# A block, its arguments, whether its samples are real, and what it should give.
BLOCKS = [
    (blocks.fir, (TAPS,), True, lambda x: sig.lfilter(TAPS, 1, x)),
    (blocks.fir, (TAPS, 7), False, lambda x: sig.lfilter(TAPS, 1, x)[::7]),
    (blocks.fir, (LONG_TAPS,), False, lambda x: sig.lfilter(LONG_TAPS, 1, x)),
    (blocks.fir, (LONG_TAPS, 3), True, lambda x: sig.lfilter(LONG_TAPS, 1, x)[::3]),
    (blocks.fir, (COMPLEX_TAPS, 2), True, lambda x: sig.lfilter(COMPLEX_TAPS, 1, x)[::2]),
    (blocks.fir, ([2.0], 5), True, lambda x: 2 * x[::5]),
    (blocks.resampler, (TAPS, 3, 2), False, lambda x: resampled(x, 3, 2)),
    (blocks.resampler, (TAPS, 4, 25), True, lambda x: resampled(x, 4, 25)),
    (blocks.moving_average, (50,), False, lambda x: sig.lfilter(np.ones(50) / 50, 1, x)),
    (blocks.delay, (1500,), False, lambda x: np.r_[np.zeros(1500), x[:-1500]]),
    (blocks.delay, (0,), True, lambda x: x),
    (blocks.rotator, (-0.123, 1), False, lambda x: x * tone(x, -0.123, 1)),
    (blocks.rotator, (2.5,), True, lambda x: x * tone(x, 0.5, 0)),
    (blocks.quadrature_demodulator, (0.5,), False, lambda x: demodulated(x) / 2),
    (blocks.iir, (SOS * 3,), True, lambda x: sig.sosfilt(SOS, x)),
    (blocks.iir, (SOS[1:2],), False, lambda x: sig.sosfilt(SOS[1:2], x)),
    (blocks.iir, (NARROW,), True, lambda x: sig.sosfilt(NARROW, x)),
    (blocks.iir, (SOS,), False, lambda x: sig.sosfilt(SOS, x)),
    (blocks.agc, (0.02, 1, 0.1, 0.85), False, lambda x: controlled(x, 0.02, 1, 0.1, 0.85)),
    (blocks.agc, (0.01, 0.5), True, lambda x: controlled(x, 0.01, 0.5, 1, 65536)),
]


@pytest.mark.parametrize(("block", "args", "real", "reference"), BLOCKS)
def test_a_block_matches_its_reference_however_it_is_cut(device, block, args, real, reference):
    x = noise(6001, real)
    stream = block(*args, real=real, device=device, bound=1000)
    stream.push(np.full(5000, np.nan))  # what is left in the ring must never count
    stream.reset()
    check(stream, x, reference(x))


@pytest.mark.parametrize("real", [False, True])
def test_a_signal_source_continues_its_tone(device, real):
    source = blocks.signal_source(0.01, 2, 3, real=real, device=device, bound=100)
    y = np.concatenate(
        [source.push_zeros(n) for n in np.random.default_rng(0).integers(0, 300, 30)]
    )
    expected = 3 * tone(y, 0.01, 2)
    assert_allclose(y, expected.real if real else expected, atol=5e-6)


def test_a_logarithm_is_right_over_the_whole_range(device):
    x = np.float32(10) ** np.linspace(-37, 38, 5000, dtype=np.float32)
    x = np.r_[x, np.linspace(0.5, 2, 999), np.inf, np.nan, 0, -1].astype(np.float32)
    y = blocks.block("log10", np.float32, scale=10, device=device, bound=1000).push(x)
    expected = 10 * np.log10(np.maximum(x, np.finfo(np.float32).tiny), dtype=float)
    assert_allclose(y, expected, rtol=1e-6, atol=1e-7)


def test_a_saved_chain_changes_rate_and_type(device, tmp_path):
    options = {"device": device, "bound": 1000}
    chain = (
        blocks.fir(TAPS, 7, **options)
        | blocks.resampler(TAPS, 3, 2, **options)
        | blocks.iir(SOS, **options)
        | blocks.agc(0.02, 1, 0.1, 0.85, **options)
    )
    x = noise(9000)
    chain.push(x[:10])
    chain.save(tmp_path / "chain")

    y = sig.sosfilt(SOS, resampled(sig.lfilter(TAPS, 1, x)[::7], 3, 2))
    check(balun.load_stream(tmp_path / "chain", device), x, controlled(y, 0.02, 1, 0.1, 0.85))

    data = (tmp_path / "chain").read_bytes()
    for damaged in (data[:20], data[:-1], data[:50] + b"\xff" + data[51:]):
        (tmp_path / "chain").write_bytes(damaged)
        with pytest.raises(balun.Error, match="damaged"):
            balun.load_stream(tmp_path / "chain", device)


def test_a_chain_of_blocks_is_one_engine_whose_settings_can_change(device, tmp_path):
    options = {"device": device, "bound": 1000}
    tuner = blocks.rotator(0.1, **options)
    tuner.push(noise(5))  # so that the two are joined as compiled streams
    radio = tuner | (blocks.fir(TAPS, 2, **options) | blocks.delay(3, **options))
    x = noise(3000)
    first = radio.push(x[:1000])
    radio.set(0, frequency=-0.2)
    second = radio.push(x[1000:2000])
    radio.set(1, taps=TAPS[:11])
    with pytest.raises(balun.Error, match="may not change a rate"):
        radio.set(1, decimation=3)
    with pytest.raises(balun.Error, match="no setting 'tap'"):
        radio.set(1, tap=[1])
    third = radio.push(x[2000:])

    mixed = x * np.r_[tone(x[:1000], 0.1, 0), tone(x[1000:], -0.2, 2 * np.pi * 100)]
    y = np.r_[sig.lfilter(TAPS, 1, mixed)[:2000:2], sig.lfilter(TAPS[:11], 1, mixed)[2000::2]]
    assert_allclose(np.r_[first, second, third], np.r_[0, 0, 0, y[:-3]], atol=2e-5)

    radio.save(tmp_path / "radio")
    blocks.delay(0, **options).save(tmp_path / "other")
    engines = [(tmp_path / name).read_bytes().count(b"\x89BAL") for name in ("radio", "other")]
    assert engines[0] == engines[1]
    radio.reset()
    assert_array_equal(balun.load_stream(tmp_path / "radio", device).push(x), radio.push(x))


def test_a_filter_goes_on_when_a_setting_changes_its_precision(device):
    stream = blocks.block(
        "direct_iir", np.float32, feedforward=0.1, feedback=[1, -0.9], device=device, bound=1000
    )
    x = noise(4000, real=True)
    first = stream.push(x[:2000])
    stream.set(feedback=[1, -0.9999])
    expected, _ = sig.lfilter([0.1], [1, -0.9999], x[2000:], zi=[0.9999 * first[-1]])
    assert_allclose(stream.push(x[2000:]), expected, atol=2e-6)


def test_a_long_filter_of_run_time_length_ignores_what_lies_past_it(device):
    def step(_, x):
        taps = LONG_TAPS[None, None, ::-1].astype(np.float32)
        return None, jax.lax.conv(x[None, None], taps, (1,), "VALID")[0, 0]

    x = noise(6001, real=True)
    stream = balun.stream(step, None, np.float32, history=400, bound=4000, device=device)
    stream.push(np.full(9000, np.nan))
    stream.reset()
    check(stream, x, sig.lfilter(LONG_TAPS, 1, x))


def test_a_push_longer_than_the_cache(device):
    x = noise(600_001)
    got = blocks.fir(TAPS, 3, device="cpu:single" if device == "cpu" else device).push(x)
    assert_allclose(got, sig.lfilter(TAPS, 1, x)[:-1:3], atol=2e-6)


def test_a_function_keeps_its_state_at_any_length(device):
    def step(state, x):
        joined = jnp.concatenate([state["last"], x])
        peak = jnp.maximum(state["peak"], jax.lax.cummax(x))
        return {"last": joined[-2:], "peak": peak[-1]}, joined[:-2] + peak

    x = noise(3000, real=True)
    state = {"last": np.array([5.0, 6.0]), "peak": 1.0}
    expected = np.r_[5, 6, x[:-2]] + np.maximum.accumulate(np.maximum(x, 1))
    check(balun.stream(step, state, np.float32, bound=256, device=device), x, expected)


def test_a_function_decimates_vectors_with_history(device):
    def step(_, x):
        return None, (x[1:] - x[:-1])[::3]

    stream = balun.stream(step, None, np.float32, (3,), multiple=3, history=1, device=device)
    x = noise(3000, real=True).reshape(-1, 3)
    check(stream, x, np.diff(x, axis=0, prepend=0)[::3])


def test_frames_allow_scans_and_transforms(device):
    def step(level, x):
        level, y = jax.lax.scan(lambda s, v: (0.9 * s + 0.1 * v,) * 2, level, x)
        return level, jnp.abs(jnp.fft.fft(y))[None] / 64

    x = noise(1000)
    smooth = sig.lfilter([0.1], [1, -0.9], np.r_[x, np.zeros(24)])
    stream = balun.stream(step, 0j, frame=64, device=device)
    check(stream, x, np.abs(np.fft.fft(smooth.reshape(-1, 64))) / 64)


def test_a_random_key_is_state_like_any_other(device):
    def step(key, x):
        key, own = jax.random.split(key)
        return key, x + jax.random.uniform(own, x.shape)

    _, expected = jax.lax.scan(step, jax.random.key(3), np.zeros((5, 4), np.float32))
    stream = balun.stream(step, jax.random.key(3), np.float32, frame=4, device=device)
    assert_allclose(stream.push_zeros(22), np.ravel(expected), atol=1e-6)


def test_a_nan_in_an_earlier_run_leaves_no_trace_after_a_reset(device):
    stream = blocks.iir(SOS, device=device, bound=1000) | blocks.fir(
        TAPS, 7, device=device, bound=1000
    )
    x = noise(100)
    expected = stream.push(x)
    stream.push(np.full(5000, np.nan))
    stream.reset()
    assert_array_equal(stream.push(x), expected)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: blocks.fir([]), "number of taps is 0"),
        (lambda: blocks.fir(TAPS, 0), "decimation is 0"),
        (lambda: blocks.delay(1 << 40), "length is 1099511627776"),
        (lambda: blocks.resampler(TAPS, 1 << 20, 1 << 20), "up times down"),
        (lambda: blocks.rotator(np.nan), "finite"),
        (lambda: blocks.iir([1, 0, 0, 0, 0, 0]), "a0 is 0"),
        (lambda: blocks.delay(1) | blocks.delay(1, real=True), "complex64.*takes 1 float32"),
        (lambda: blocks.delay(1, real=True).push([1j]), "expected samples of float32"),
        (lambda: blocks.delay(1).push(np.zeros((2, 2))), "expected the shape"),
        (lambda: blocks.delay(1).push_zeros(-1), "negative"),
        (lambda: balun.load_stream(__file__), "not a saved stream"),
        (lambda: balun.stream(lambda s, x: x), r"must return \(state, out\)"),
        (lambda: balun.stream(lambda s, x: (x[0], x), 0.0), "must keep its type"),
        (lambda: balun.stream(lambda s, x: (s, x[::2])), "grow evenly"),
        (lambda: balun.stream(lambda s, x: (s, x.sum(keepdims=True))), "frame="),
        (lambda: balun.stream(lambda s, x: (s, (x, x))), "got tuple: stack them"),
    ],
)
def test_mistakes_are_named(attempt, words):
    with pytest.raises(balun.Error, match=words):
        attempt()


def test_a_file_of_another_kind_is_named(tmp_path):
    stream = blocks.delay(1)
    stream.save(tmp_path / "stream")
    (engine,) = stream.engines
    engine.save(tmp_path / "engine")

    with pytest.raises(balun.Error, match=r"but a saved stream: open it with balun\.load_stream"):
        balun.load(tmp_path / "stream")
    for load in balun.load_stream, balun.Pipeline.load:
        with pytest.raises(balun.Error, match="but a saved engine"):
            load(tmp_path / "engine")
