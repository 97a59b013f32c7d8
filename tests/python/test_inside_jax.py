"""Balun's functions under jax.jit, jax.grad and jax.vmap, and those under balun.jit."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import balun

rng = np.random.default_rng(0)
X = rng.standard_normal((4, 32)).astype(np.float32)
TAPS = rng.standard_normal(5).astype(np.float32)


@pytest.fixture
def on_device(device):
    kind, _, ordinal = device.partition(":")
    with jax.default_device(jax.devices(kind)[int(ordinal or 0)]):
        yield


def spectrum(x, taps):
    filtered = jax.vmap(lambda row: jnp.convolve(row, taps, "same"))(x)
    return jnp.log1p(jnp.abs(jnp.fft.rfft(filtered)) ** 2)


def engines_in(fn, *args):
    return jax.jit(fn).lower(*args).compile().as_text().count('target="balun_engine"')


def assert_close(got, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=2e-4, atol=2e-4), got, expected)


@pytest.mark.parametrize(
    ("transform", "engines"),
    [
        (lambda f: lambda x, t: f(x + 1, t) * 2, 1),
        (lambda f: jax.grad(lambda x, t: f(x, t).sum(), (0, 1)), 1),
        (lambda f: jax.value_and_grad(lambda x, t: (f(x, t) ** 2).mean(), 1), 2),
        (lambda f: lambda x, t: jax.jvp(f, (x, t), (x * 2, t + 1)), 2),
        (lambda f: lambda x, t: jax.vmap(f, (None, 1))(x, jnp.stack([t, -t, t + 1], 1)), 1),
        (lambda f: jax.hessian(lambda x, t: f(x, t).mean(), 1), 1),
        (lambda f: lambda x, t: jax.lax.scan(lambda c, _: (c / 2, f(c, t)), x, length=3), 1),
    ],
    ids=["call", "grad", "value_and_grad", "jvp", "vmap", "hessian", "scan"],
)
def test_xla_runs_engines(on_device, transform, engines):
    ours = jax.jit(transform(balun.jit(spectrum)))
    assert_close(ours(X, TAPS), jax.jit(transform(spectrum))(X, TAPS))
    assert engines_in(ours, X, TAPS) == engines


def test_gradient_outside_jit_through_a_loop_a_custom_rule_and_integers(on_device):
    @jax.custom_vjp
    def quantize(x):
        return jnp.round(x)

    quantize.defvjp(lambda x: (jnp.round(x), None), lambda _, g: (g,))

    def smooth(x, pole, shift):
        step = lambda y, sample: (pole * y + quantize(sample),) * 2  # noqa: E731
        return {"y": jax.lax.scan(step, 0.0, x)[1] + shift, "peak": x.argmax()}

    def gradient(f):
        return jax.grad(lambda x, pole: (f(x, pole, 3)["y"] ** 2).mean(), (0, 1))(X[0], 0.5)

    assert_close(gradient(balun.jit(smooth)), gradient(smooth))


def test_static_captured_and_concrete_arguments(on_device):
    power = balun.jit(lambda n, x, *, negate: -(x**n) if negate else x**n, static_argnums=0,
                      static_argnames="negate")  # fmt: skip

    def outer(gain):
        scaled = balun.jit(lambda x: x * gain)(X)
        return jnp.sum(scaled + power(2, X, negate=True) + power(3, x=gain, negate=False))

    assert_close(
        jax.jit(jax.value_and_grad(outer))(2.0), (np.sum(2 * X - X**2 + 8), np.sum(X + 12))
    )


def test_random_keys_and_empty_arrays_pass_through(on_device):
    def noisy(key, nothing):
        return jax.random.bits(key, (8,)), nothing + 1

    args = jax.random.key(1), np.zeros((0, 3), np.float32)
    jax.tree.map(np.testing.assert_array_equal, jax.jit(balun.jit(noisy))(*args), noisy(*args))


def test_runs_keep_their_place_among_xlas_work_on_many_threads(on_device):
    double = balun.jit(lambda x: x * 2)
    step = jax.jit(lambda x: double(x + 1) % 1021)
    start = jnp.zeros(1 << 18, jnp.int32)

    def chain(seed):
        x, expected = jax.device_put(start + seed, start.device), seed
        for _ in range(50):
            x, expected = step(x), (expected + 1) * 2 % 1021
        return bool((np.asarray(x) == expected).all())

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(chain, range(6)))


def test_a_call_to_an_engine_of_another_process_is_an_error(on_device):
    jax.jit(balun.jit(jnp.sin))(X)
    stale = jax.ffi.ffi_call("balun_engine", jax.ShapeDtypeStruct(X.shape, X.dtype))
    with pytest.raises(jax.errors.JaxRuntimeError, match="no Balun engine"):
        stale(X, key=np.uint64(1)).block_until_ready()


def test_an_export_holds_no_engine():
    exported = jax.export.export(jax.jit(balun.jit(spectrum)))(X, TAPS)
    assert "balun_engine" not in exported.mlir_module()
    assert_close(exported.call(X, TAPS), spectrum(X, TAPS))


def test_baluns_own_trace_fuses_it(device):
    inner = balun.jit(jnp.sin)
    engine = balun.compile(jax.grad(lambda x: (inner(x * 2) ** 2).sum()), X, device=device)
    assert len(engine.kernels) == 1
    assert_close(np.asarray(engine(X)), 2 * np.sin(4 * X))


def test_a_training_step_converges(device):
    """Adam learns an unknown filter, from the mean of each example's own gradient."""

    def loss(taps, x, y):
        return jnp.mean((jnp.convolve(x, taps, "same") - y) ** 2)

    @balun.jit(device=device)
    def step(taps, state, x, y):
        gradient = jax.vmap(jax.grad(loss), (None, 0, 0))(taps, x, y).mean(0)
        count = state["count"] + 1
        mean, power = (
            0.9 * state["mean"] + 0.1 * gradient,
            0.99 * state["power"] + gradient**2 / 100,
        )
        update = mean / (1 - 0.9**count) / (jnp.sqrt(power / (1 - 0.99**count)) + 1e-8)
        return taps - 0.05 * update, {"count": count, "mean": mean, "power": power}

    y = np.stack([np.convolve(row, TAPS, "same") for row in X])
    taps = np.zeros_like(TAPS)
    state = {"count": np.int32(0), "mean": taps, "power": taps}
    for _ in range(300):
        taps, state = step(taps, state, X, y)
    np.testing.assert_allclose(taps, TAPS, atol=1e-3)
    assert len(step.engines) == 1


@pytest.mark.parametrize("wrap", [balun.jit, balun.custom_op(c="")], ids=["jit", "custom_op"])
def test_vmap_leaves_a_shared_result_unbatched(on_device, wrap):
    def scale(x, gain):
        return gain + 1, x * gain, jnp.ones(2)

    def nested(f):
        return jax.vmap(jax.vmap(f, (1, None), (None, 0, None)), (None, 0), (0, 0, None))(X, TAPS)

    assert_close(nested(wrap(scale)), nested(scale))
