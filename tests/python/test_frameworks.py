"""Flax, Optax, Keras and TensorFlow programs against their own frameworks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import balun
from conftest import optional
from test_docs import FRAMEWORKS, run_in_this_python
from test_kinds_common import assert_near, noise, run, wide

# Both sides round in float32, through several layers.
ROUNDINGS = 64


def assert_all_near(got, want):
    pairs = zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True)
    for index, (ours, theirs) in enumerate(pairs):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.dtype == theirs.dtype
        if ours.dtype.kind in "fc":
            assert_near(ours, wide(theirs), ROUNDINGS, f"result {index}")
        else:
            np.testing.assert_array_equal(ours, theirs)


def test_flax_transformer(device):
    nn = optional("flax.linen")

    class Transformer(nn.Module):
        @nn.compact
        def __call__(self, tokens):
            embedding = nn.Embed(50, 32)
            x = embedding(tokens) + nn.Embed(12, 32)(jnp.arange(12))
            for _ in range(2):
                x += nn.MultiHeadAttention(4)(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
                x += nn.Dense(32)(nn.gelu(nn.Dense(64)(nn.LayerNorm()(x))))
            return embedding.attend(nn.LayerNorm()(x))

    model, tokens = Transformer(), np.random.default_rng(0).integers(0, 50, (2, 12), np.int32)
    shapes, tree = jax.tree.flatten(jax.eval_shape(model.init, jax.random.key(0), tokens))
    weights = tree.unflatten(noise(x.shape, seed=i) / 4 for i, x in enumerate(shapes))

    got = balun.jit(model.apply, device)(weights, tokens)
    assert_all_near(got, jax.jit(model.apply)(weights, tokens))


def test_optax_training_converges(device):
    """Learns a permutation of 16 tokens. A batch repeats tokens, so their gradients add up."""
    optax = optional("optax")
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adam(0.05))
    rng = np.random.default_rng(0)
    successor = rng.permutation(16).astype(np.int32)

    def loss(weights, tokens, labels):
        logits = jnp.tanh(weights["embedding"][tokens]) @ weights["output"]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(state, tokens, labels):
        weights, moments = state
        value, gradient = jax.value_and_grad(loss)(weights, tokens, labels)
        updates, moments = optimizer.update(gradient, moments)
        return (optax.apply_updates(weights, updates), moments), value

    def train(step):
        weights = {"embedding": noise((16, 8)) / 4, "output": noise((8, 16), seed=1) / 4}
        state, losses = (weights, optimizer.init(weights)), []
        for tokens in np.random.default_rng(1).integers(0, 16, (100, 32), np.int32):
            state, value = step(state, tokens, successor[tokens])
            losses.append(float(value))
        return losses

    compiled = balun.jit(step, device)
    losses = train(compiled)

    assert losses[0] > 2 and losses[-1] < 0.01
    np.testing.assert_allclose(losses, train(jax.jit(step)), rtol=1e-3)
    assert len(compiled.engines) == 1


@pytest.fixture
def keras(monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    return optional("keras")


def test_keras_model(device, keras):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((64, 2)),
            layers.Conv1D(8, 5, padding="causal", activation="relu", kernel_initializer="ones"),
            layers.BatchNormalization(),
            layers.MaxPooling1D(),
            layers.LSTM(8, kernel_initializer="ones", recurrent_initializer="ones"),
            layers.Dropout(0.5),
            layers.Dense(4, activation="softmax", kernel_initializer="ones"),
        ]
    )
    model.set_weights([noise(w.shape, seed=i) / 3 for i, w in enumerate(model.weights)])
    model.layers[1].moving_variance.assign(1 + noise(8) ** 2)
    x = noise((3, 64, 2))

    assert_all_near(run(device, model, x), model.predict(x, verbose=0))


def export_tensorflow(fn, *args):
    compiled = optional("tensorflow").function(fn, jit_compile=True, autograph=False)
    return compiled.experimental_get_compiler_ir(*args)(stage="stablehlo")


def test_tensorflow_function(device):
    tf = optional("tensorflow")
    taps = tf.Variable(noise((5, 17, 3)))

    def fn(audio):
        spectrum = tf.signal.stft(audio, 32, 16)
        scores = tf.nn.softmax(tf.nn.conv1d(tf.abs(spectrum) / 8, taps, 2, "SAME"))
        gram = tf.matmul(scores, scores, transpose_a=True) + tf.eye(3)
        return spectrum, tf.argmax(scores, -1), tf.linalg.cholesky(gram), tf.cumsum(scores, 1)

    audio = noise((2, 256))
    engine = balun.compile(export_tensorflow(fn, audio), device=device)

    assert_all_near(engine(audio, taps.numpy()), fn(audio))


def test_tensorflow_control_flow(device):
    tf = optional("tensorflow")

    def fn(x):
        quiet, halvings = tf.while_loop(
            lambda x, n: tf.norm(x) > 1, lambda x, n: (x / 2, n + 1), (x, 0)
        )
        smooth = tf.scan(lambda level, v: 0.9 * level + v, quiet)
        return tf.cond(halvings > 2, lambda: smooth, lambda: -smooth), halvings, tf.sort(x)

    engine = balun.compile(export_tensorflow(fn, noise(20)), device=device)

    for x in noise(20), noise(20) / 4:
        assert_all_near(engine(x), fn(tf.constant(x)))


def test_the_manuals_examples(tmp_path, monkeypatch):
    for package in "tensorflow", "torch":
        optional(package)
    monkeypatch.chdir(tmp_path)
    run_in_this_python(FRAMEWORKS)
