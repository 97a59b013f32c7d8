"""One engine for every size up to a bound, from a function with symbolic shapes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import balun

BOUND = 37
TAPS = np.float32([0.5, -1, 2, 0.25])
WEIGHTS = np.linspace(-1, 1, 24, dtype=np.float32).reshape(8, 3)


def spec(shape, *constraints):
    return jax.ShapeDtypeStruct(
        jax.export.symbolic_shape(shape, constraints=constraints), "float32"
    )


def data(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def assert_like_jax(engine, fn, *args):
    for got, expected in zip(
        *map(jax.tree.leaves, (engine(*args), jax.jit(fn)(*args))), strict=True
    ):
        np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-4, atol=1e-5, strict=True)


def fir(x, padding=(3, 0), stride=1):
    return jax.lax.conv_general_dilated(x.T[:, None], TAPS[None, None], [stride], [padding])[:, 0]


def decay(x):
    return jax.lax.fori_loop(0, x.shape[0], lambda _, y: 0.9 * y + x.sum(0), jnp.ones(8))


def equalize(x):
    channel = x.reshape(-1, 4, 2)
    gram = channel.mT @ channel + jnp.eye(2)
    return jnp.linalg.solve(gram, channel.mT), jnp.linalg.cholesky(gram), jnp.linalg.eigvalsh(gram)


# Each takes float32[n, 8]. The number is the least n that the engine should accept.
PROGRAMS = {
    "filter": (0, fir),
    "fft": (0, lambda x: jnp.abs(jnp.fft.fft(x)) ** 2),
    "moments": (0, lambda x: (x.mean(0), x.var(), x - x.mean(0))),
    "softmax": (0, lambda x: jax.nn.softmax(x, axis=0, where=x < 9)),
    "products": (0, lambda x: (x.T @ x, jnp.tanh(x @ WEIGHTS), x @ x.T)),
    "ramp": (0, lambda x: x[:, 2] * jnp.arange(x.shape[0]) / x.shape[0]),
    "reshape": (0, lambda x: (x.reshape(-1), x.reshape(-1, 4).sum(1), x.reshape(-1, 2, 4))),
    "join": (0, lambda x: jnp.concatenate([x, jnp.ones((2, 8)), jnp.flip(x, 0)])),
    "columns": (0, lambda x: (x[:, np.array([5, 1])], x[:, 2:7])),
    "cuts": (0, lambda x: (x[:3], x[2:].sum(0), x[: x.shape[0] // 2])),
    "matrices": (0, equalize),
    "loop": (0, decay),
    "gradient": (0, jax.grad(lambda x: jnp.sum(jnp.sin(x) * x.sum(0)))),
    "cumsum": (0, lambda x: (jnp.cumsum(x, 0), jax.lax.cummax(x, 0, reverse=True))),
    "difference": (1, lambda x: x - jnp.pad(x[:-1], ((1, 0), (0, 0)))),
    "ends": (1, lambda x: (x[0], x[-1], x.argmax(0), x[x[:, 0].argmin()])),
    "decimate": (1, lambda x: x[::2]),
    "clipped": (1, lambda x: jnp.take(x, np.array([0, 3, 30]), 0, mode="clip")),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_engine_matches_jax_at_every_size(device, name):
    least, fn = PROGRAMS[name]
    engine = balun.compile(fn, spec("n, 8"), bounds={"n": BOUND}, device=device)
    for n in (BOUND, least, 1, 2, 17):
        assert_like_jax(engine, fn, data(n, 8))
    for n in (BOUND + 1, *range(least)):
        with pytest.raises(balun.Error, match="expected"):
            engine(data(n, 8))


def test_a_saved_engine_keeps_its_constraint(device, tmp_path):
    def fn(x):
        return fir(x, (0, 0), stride=2).mean(1), x[-3:]

    balun.compile(fn, spec("n, 8", "n >= 4"), bounds={"n": 273}, device=device).save(tmp_path / "e")
    engine = balun.load(tmp_path / "e", device)
    for n in (4, 5, 100, 273):
        assert_like_jax(engine, fn, data(n, 8))
    with pytest.raises(balun.Error, match="size 'n' is 3: expected 4 to 273"):
        engine(data(3, 8))


def test_an_export_with_two_sizes(device):
    def attend(queries, keys, gains):
        return jax.nn.softmax(queries @ keys.T * gains, where=gains < 9) @ keys

    q, k = jax.export.symbolic_shape("q, k")
    types = [jax.ShapeDtypeStruct(shape, "float32") for shape in [(q, 4), (k, 4), (k,)]]
    data_ = jax.export.export(jax.jit(attend))(*types).serialize()
    engine = balun.compile(data_, bounds={"q": 9, "k": 20}, device=device)
    for q, k in [(9, 20), (0, 3), (3, 0), (1, 1), (5, 13)]:
        assert_like_jax(engine, attend, data(q, 4), data(k, 4), data(k))


@pytest.mark.parametrize(
    ("fn", "shape", "message"),
    [
        (lambda x: jnp.sort(x, 0), ["n, 8"], "test_bounded.py.*sort on a tensor with a bounded"),
        (lambda x: x.T.reshape(-1), ["n, 8"], "merging a bounded axis"),
        (lambda x: x.at[0].set(0), ["n, 8"], "on a tensor with a bounded axis"),
        (lambda x: jax.lax.reduce(x, 0.0, jnp.hypot, [0]), ["n"], "reducing a bounded axis"),
        (lambda x: x, ["2*n"], "length 2\\*n"),
        (lambda x: x, ["n, m"], "'m' has no bound"),
        (lambda x: x, ["8"], "bounds names 'n'"),
        (lambda x: x, ["n", "mod(n, 4) == 0"], "constraint '.*== n' is not supported"),
        (lambda x: x, ["n", "n <= 20"], "constraint 'n <= 20'"),
    ],
)
def test_what_cannot_be_right_at_every_size_is_refused(fn, shape, message):
    with pytest.raises(balun.Error, match=message):
        balun.compile(fn, spec(*shape), bounds={"n": BOUND}, device="cpu")
