"""balun.jit behaves like jax.jit."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import balun

X = np.arange(6, dtype=np.float32)


class Pair(NamedTuple):
    low: jax.Array
    high: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Gain:
    value: jax.Array
    inverted: bool = dataclasses.field(metadata={"static": True})


def test_compiles_once_for_each_shape_and_type(device):
    traces = []

    @balun.jit(device=device)
    def double(x):
        traces.append(x.shape)
        return 2 * x

    for same in (X, X + 1, jnp.asarray(X), X.astype(np.float64), double(X)):
        assert_array_equal(double(same), 2 * np.asarray(same))
    assert len(traces) == len(double.engines) == 1

    assert_array_equal(double(X[:3]), [0, 2, 4])
    assert double(X.astype(np.int32)).dtype == np.int32
    assert len(double.engines) == 3


def test_bare_decorator_keeps_the_function_s_identity():
    @balun.jit
    def negate(x):
        """Flips the sign."""
        return -x

    assert (negate.__name__, negate.__doc__) == ("negate", "Flips the sign.")
    assert_array_equal(negate(X), -X)
    assert negate(X).device == balun.devices()[0].name


def test_pytrees_and_keywords(device):
    def mix(parts, pair, *, gain):
        total = parts["b"][0] - parts["a"] + pair.low
        scale = 1 / gain.value if gain.inverted else gain.value
        return {"pair": Pair(total, pair.high * scale), "rest": [None, (Gain(scale, False),)]}

    args = {"b": [X * 3], "a": X, "none": None}, Pair(X + 1, X + 2)
    jitted = balun.jit(mix, device=device)
    for inverted in (False, True):
        gain = Gain(np.float32(4), inverted)
        got, want = jitted(*args, gain=gain), jax.jit(mix)(*args, gain=gain)
        assert jax.tree.structure(got) == jax.tree.structure(want)
        jax.tree.map(assert_allclose, got, want)


def test_keywords_in_any_order(device):
    subtract = balun.jit(lambda b, a: b - a, device=device)
    assert_array_equal(subtract(b=3 * X, a=X), 2 * X)
    assert_array_equal(subtract(a=X, b=3 * X), 2 * X)
    assert_array_equal(subtract(3 * X, a=X), 2 * X)


@pytest.mark.parametrize(
    "static", [{"static_argnums": 1}, {"static_argnums": [1]}, {"static_argnames": "count"}]
)
def test_static_arguments_however_they_are_passed(device, static):
    head = balun.jit(lambda x, count, bias=0.0: x[:count] + bias, device=device, **static)
    assert_array_equal(head(X, 2), [0, 1])
    assert_array_equal(head(X, count=3), [0, 1, 2])
    assert_array_equal(head(X, 2, 10.0), [10, 11])
    with pytest.raises(balun.Error, match="must be hashable, got list"):
        head(X, [2])


def test_equal_static_values_of_different_types_are_distinct(device):
    scale = balun.jit(lambda x, by: x * by, device=device, static_argnums=-1)
    assert scale(np.int32(3), 2).dtype == np.int32
    assert scale(np.int32(3), 2.0).dtype == np.float32


@pytest.mark.parametrize("number", [True, 3, 0.5, 1j, np.float32(0.5), np.float64(0.5)])
def test_numbers_promote_as_in_jax(device, number):
    x = X.astype(np.float16)
    got, want = balun.jit(jnp.multiply, device=device)(x, number), jax.jit(jnp.multiply)(x, number)
    assert got.dtype == want.dtype
    assert_array_equal(got, want)


def test_64_bit_types_follow_jax_s_setting(device):
    third = balun.jit(lambda x: x / 3, device=device)
    assert third(np.ones(2)).dtype == np.float32
    with jax.enable_x64():
        assert_allclose(third(np.ones(2)), [1 / 3] * 2, rtol=1e-15)


def test_closed_over_arrays_are_compiled_in(device):
    on_host, in_jax = np.linspace(0, 1, 5000, dtype=np.float32), jnp.arange(5000.0) ** 0.5
    shift = balun.jit(lambda x: x * on_host + in_jax, device=device)
    assert_allclose(shift(2.0), 2 * on_host + in_jax, rtol=1e-6)
    assert len(shift.engines[0].inputs) == 1


def test_unused_arguments_and_no_arguments(device):
    assert_array_equal(balun.jit(lambda unused, x: x, device=device)(X[:2], X), X)
    assert_array_equal(balun.jit(lambda: jnp.arange(3), device=device)(), [0, 1, 2])


def test_methods_and_nesting(device):
    class Filter:
        @balun.jit(device=device, static_argnums=0)
        def apply(self, x):
            return x + 1

    inner = Filter().apply
    assert_array_equal(balun.jit(lambda x: 2 * inner(x), device=device)(X), 2 * X + 2)
    assert_array_equal(jax.grad(lambda x: inner(x).sum())(X), np.ones(6))


def test_names_an_argument_that_is_no_array():
    with pytest.raises(balun.Error, match=r"argument 'options\['mode'\]'.* got str"):
        balun.jit(lambda x, options: x)(X, {"mode": "fast"})


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_random_keys_go_in_and_come_out(device, impl, tmp_path):
    def draw(key):
        key, used = jax.random.split(key)
        return key, jax.random.bits(used, (5,))

    step = balun.jit(draw, device)
    ours = theirs = jax.random.key(7, impl=impl)
    for _ in range(2):
        (ours, got), (theirs, expected) = step(ours), draw(theirs)
        np.testing.assert_array_equal(got, expected)
    assert ours == theirs
    assert len(step.engines) == 1
    assert balun.verify(lambda key: draw(key)[0], ours, device=device) == 0

    step.engines[0].save(tmp_path / "draw.balun")
    words, _ = balun.load(tmp_path / "draw.balun", device)(ours)
    np.testing.assert_array_equal(words, jax.random.key_data(draw(theirs)[0]))


def test_a_narrow_result_is_refused_however_it_comes():
    fn, x = jax.jit(lambda x: x.astype(jnp.int4)), np.arange(-4, 4, dtype=np.int32)
    for arguments in ((fn, x), (fn.lower(x),), (jax.export.export(fn)(x),)):
        with pytest.raises(balun.Error, match="int4 cannot be an argument or a result"):
            balun.compile(*arguments)


def test_settings_that_change_the_trace_choose_the_engine(device):
    def draw(seed):
        return jax.random.bits(jax.random.key(seed), (4,))

    ours = balun.jit(draw, device)
    for partitionable in (True, False):
        with jax.threefry_partitionable(partitionable):
            np.testing.assert_array_equal(ours(1), draw(1))
