"""Pipelines from Python, against the same arithmetic in NumPy."""

import ctypes
import pickle
import threading

import numpy as np
import pytest
from jax import lax

import balun

X = np.arange(100, dtype=np.float32)
VECTOR = np.float32, X.shape


def reverse(x):
    if x[1] < 0:
        raise ValueError("a negative gain")
    return x[::-1]


def diamond(device):
    pipeline = balun.Pipeline(device)
    pipeline.input("x", *VECTOR)
    pipeline.input("gain", np.float32)
    pipeline.add("scale", balun.compile(lambda x, gain: x * gain, X, X[0], device=device))
    pipeline.callback("reverse", reverse, {"in": VECTOR}, {"out": VECTOR})
    pipeline.add("sum", balun.compile(lambda a, b, old: a + 2 * b + old, X, X, X, device=device))
    pipeline.connect("x", "scale.x")
    pipeline.connect("gain", "scale.gain")
    pipeline.connect("scale.0", "reverse.in")
    pipeline.connect("scale.0", "sum.a")
    pipeline.connect("reverse.out", "sum.b")
    pipeline.feed_back("sum.0", "sum.old", initial=X)
    pipeline.output("y", "sum.0")
    return pipeline


def expected(*gains):
    return X + sum(gains) * (X + 2 * X[::-1])


@pytest.mark.parametrize("mode", ["graph", "stream", "armed"])
def test_slots_in_flight_keep_their_order_and_a_failure_stays_in_its_slot(device, mode, tmp_path):
    pipeline = diamond(device)
    pipeline.tap("scale.0", tmp_path / "tap")
    with pipeline.runner(mode, depth=3) as runner:
        for gain in (2, -1, 3):
            runner.submit(x=X, gain=gain)
        with pytest.raises(balun.Error, match="in flight"):
            runner(x=X, gain=1)

        np.testing.assert_array_equal(runner.wait()["y"], expected(2))
        with pytest.raises(balun.Error, match="'reverse' failed: ValueError: a negative gain"):
            runner.wait()
        np.testing.assert_array_equal(runner.wait()["y"], expected(2, 3))
        assert (runner.statistics.slots, runner.statistics.failed) == (3, 1)

    np.testing.assert_array_equal(np.fromfile(tmp_path / "tap", np.float32), np.r_[2 * X, 3 * X])
    with pytest.raises(balun.Error, match="closed"):
        runner.wait()


def test_a_refused_runner_leaves_tapped_files_alone(device, tmp_path):
    path = tmp_path / "tap"
    pipeline = diamond(device)
    pipeline.tap("scale.0", path)
    with pipeline.runner() as runner:
        runner(x=X, gain=2)
        with pytest.raises(balun.Error, match="another tap writes"):
            pipeline.runner()
        runner(x=X, gain=3)

    for second, words in [("./tap", "another tap writes"), ("absent/tap", "cannot write")]:
        other = diamond(device)
        other.tap("scale.0", path)
        other.tap("x", f"{tmp_path}/{second}")
        with pytest.raises(balun.Error, match=words):
            other.runner()
    np.testing.assert_array_equal(np.fromfile(path, np.float32), np.r_[2 * X, 3 * X])

    with pipeline.runner() as runner:
        runner(x=X, gain=4)
    np.testing.assert_array_equal(np.fromfile(path, np.float32), 4 * X)


def test_a_pipeline_survives_a_file_and_a_pickle(device, tmp_path):
    diamond(device).save(tmp_path / "saved")
    loaded = balun.Pipeline.load(tmp_path / "saved", device)
    with pytest.raises(balun.Error, match="'reverse' has no function"):
        loaded.runner()

    loaded.bind("reverse", reverse)
    runner = pickle.loads(pickle.dumps(loaded)).runner()
    np.testing.assert_array_equal(runner(x=X, gain=4)["y"], expected(4))


def test_mistakes_are_named_and_spend_no_slot(device):
    pipeline = diamond(device)
    with pytest.raises(balun.Error, match=r"'sum\.a' is already connected"):
        pipeline.connect("x", "sum.a")
    with pytest.raises(TypeError, match=r"balun\.compile"):
        pipeline.add("plain", reverse)

    with pipeline.runner() as runner:
        with pytest.raises(balun.Error, match=r"'x': expected float32\[100\]"):
            runner(x=X[1:], gain=1)
        with pytest.raises(balun.Error, match="expected the inputs"):
            runner(x=X)
        np.testing.assert_array_equal(runner(x=X, gain=1)["y"], expected(1))
        runner.cancel()
        with pytest.raises(balun.Error, match="cancelled"):
            runner(x=X, gain=1)

    pipeline.input("grid", *VECTOR, place="device")
    with pytest.raises(balun.Error, match="'grid' is not on the host"):
        pipeline.runner()


def test_a_launcher_gets_addresses():
    def copy(stream, inputs, outputs):
        ctypes.memmove(outputs[0], inputs[0], X.nbytes)

    pipeline = balun.Pipeline("cpu")
    pipeline.input("x", *VECTOR)
    pipeline.launcher("copy", copy, {"in": VECTOR}, {"out": VECTOR})
    pipeline.connect("x", "copy.in")
    pipeline.output("y", "copy.out")
    np.testing.assert_array_equal(pipeline.runner()(x=X)["y"], X)


def test_an_interrupt_in_a_callback_reaches_the_caller():
    def interrupt():
        raise KeyboardInterrupt

    pipeline = balun.Pipeline("cpu")
    pipeline.callback("interrupt", interrupt, {}, {})
    with pipeline.runner() as runner, pytest.raises(KeyboardInterrupt):
        runner()


def test_a_loop_that_never_ends_is_cancelled(device):
    def spin(x):
        return lax.while_loop(lambda y: y[1] >= 0, lambda y: y[::-1], x)

    pipeline = balun.Pipeline(device)
    pipeline.input("x", *VECTOR)
    pipeline.add("spin", balun.compile(spin, X, device=device))
    pipeline.connect("x", "spin.x")
    pipeline.output("y", "spin.0")

    with pipeline.runner() as runner:
        threading.Timer(0.05, runner.cancel).start()
        with pytest.raises(balun.Error, match="cancelled"):
            runner(x=X)
