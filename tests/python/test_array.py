"""Results: how they are read, and that pooling their memory never shows."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import balun

X = np.arange(8, dtype=np.float32).reshape(2, 4)


@pytest.fixture
def add(device):
    return balun.compile(lambda x, y: x + y, X, 0.0, device=device)


def test_reads_like_an_array(add, device):
    y = add(X, 1)
    assert y.block_until_ready() is y
    assert y.is_ready()
    assert (y.shape, y.dtype, y.ndim, y.size, len(y)) == ((2, 4), np.float32, 2, 8, 2)
    assert y.device == device
    assert repr(y).startswith("Array([[1., 2., 3., 4.],")
    assert (y[1, 2], y.sum(), y.T.shape) == (7, 36, (4, 2))
    assert_array_equal(2 * y - X, X + 2)
    assert_array_equal(-jnp.asarray(y), -X - 1)
    assert_array_equal(pickle.loads(pickle.dumps(y)), X + 1)
    assert jax.block_until_ready([y])[0] is y


def test_cannot_be_changed(add):
    y = first = add(X, 1)
    y += 1
    np.array(first)[:] = 0
    assert_array_equal([first, y], [X + 1, X + 2])


def test_numpy_views_a_cpu_result_in_place():
    y = balun.compile(lambda x: -x, X, device="cpu")(X)
    assert np.shares_memory(np.asarray(y), np.from_dlpack(y))
    assert not np.asarray(y).flags.writeable
    assert not np.shares_memory(np.asarray(y), np.from_dlpack(y, copy=True))


def test_dlpack_copies_to_the_cpu_on_request(add):
    assert_array_equal(np.from_dlpack(add(X, 1), device="cpu"), X + 1)
    with pytest.raises(BufferError):
        add(X, 1).__dlpack__(dl_device=(2, 63))


@pytest.mark.parametrize("hold", [lambda y: y, np.asarray, jnp.from_dlpack])
def test_outlives_later_calls_and_its_engine(device, hold):
    add = balun.compile(lambda x, y: x + y, X, 0.0, device=device)
    held = [hold(add(X, i)) for i in range(40)]
    for _ in range(100):
        hold(add(X, -1))
    del add
    gc.collect()
    assert_array_equal(held, [X + i for i in range(40)])


def test_memory_is_reused_once_it_is_let_go():
    negate = balun.compile(lambda x: -x, X, device="cpu")
    negate(X).__dlpack__()  # a capsule that nobody takes
    kept = []
    for _ in range(20):
        kept.append(np.asarray(negate(X)).ctypes.data)
        kept.append(np.from_dlpack(negate(X)).ctypes.data)
    assert len(set(kept)) == 1


def test_large_results_stay_right_while_the_pool_is_trimmed(device):
    fill = balun.compile(lambda value: jnp.full(5 << 20, value), 0.0, device=device)
    for _ in range(2):
        held = [fill(i) for i in range(6)]
        assert [(y[0], y[-1]) for y in held] == [(i, i) for i in range(6)]
        held.clear()


def test_passes_between_engines_on_any_devices(add):
    for other in balun.devices():
        negate = balun.compile(lambda x: -x, X, device=other)
        assert_array_equal(add(negate(add(X, 1)), 1), -X)


@pytest.mark.parametrize("count", [170_001, 5_000_003])
def test_large_copies_from_several_threads(device, count):
    negate = balun.compile(lambda x: -x, np.zeros(count, np.int32), device=device)

    def is_right(start):
        x = np.arange(start, start + count, dtype=np.int32)
        result = negate(x)
        x[:] = 0
        return np.array_equal(result, -np.arange(start, start + count))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_right, range(9)))
