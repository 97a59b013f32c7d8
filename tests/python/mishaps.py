"""What test_mishaps.py runs in processes of their own: python mishaps.py FUNCTION ARGUMENT..."""

import multiprocessing
import os
import signal
import sys
import threading
import time

import numpy as np

import balun
from balun import blocks

X = np.arange(4, dtype=np.float32)


def times(factor, device="cpu"):
    text = f"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
      %k = stablehlo.constant dense<{factor}.0> : tensor<4xf32>
      %y = stablehlo.multiply %x, %k : tensor<4xf32>
      return %y : tensor<4xf32>
    }}"""
    return balun.compile(text, device=device)


def looping(limit, device):
    """Takes x to (x + 3) / 2 until a counter, which starts at 0, is at `limit`."""
    text = f"""func.func @main(%x: tensor<f32>, %n: tensor<i32>, %step: tensor<i32>)
        -> tensor<f32> {{
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %many = stablehlo.constant dense<2000000000> : tensor<i32>
      %three = stablehlo.constant dense<3.0> : tensor<f32>
      %two = stablehlo.constant dense<2.0> : tensor<f32>
      %r:2 = stablehlo.while(%i = %zero, %c = %x) : tensor<i32>, tensor<f32> cond {{
        %p = stablehlo.compare LT, %i, {limit} : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %p : tensor<i1>
      }} do {{
        %j = stablehlo.add %i, {"%one" if limit == "%many" else "%step"} : tensor<i32>
        %s = stablehlo.add %c, %three : tensor<f32>
        %d = stablehlo.divide %s, %two : tensor<f32>
        stablehlo.return %j, %d : tensor<i32>, tensor<f32>
      }}
      return %r#1 : tensor<f32>
    }}"""
    engine = balun.compile(text, device=device)
    return lambda n, step: float(engine(np.float32(1), np.int32(n), np.int32(step)))


def error_of(function, *arguments):
    try:
        function(*arguments)
    except (balun.Error, KeyboardInterrupt) as error:
        return repr(error)
    return "no error"


# ---- Ctrl-C


def press_ctrl_c_in(seconds):
    threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)).start()


def endless_loop(device):
    run = looping("%n", device)
    for _ in range(2):
        assert run(1, 1) == 2
        signal.signal(signal.SIGINT, signal.default_int_handler)  # as a notebook does
        press_ctrl_c_in(0.05)
        assert error_of(run, 1, 0) == "KeyboardInterrupt()"

    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(True))
    press_ctrl_c_in(0.005)
    while not heard:
        assert run(2_000_000, 1) == 3


def counted_loop():
    run = looping("%many", "cpu")
    press_ctrl_c_in(0.05)
    start = time.process_time()
    assert error_of(run, 0, 0) == "KeyboardInterrupt()"
    assert time.process_time() - start < 2  # a small part of the loop
    assert np.array_equal(times(2)(X), 2 * X)


# ---- Forks


def in_child(function, *arguments):
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0, child.exitcode


def fork_beside_threads():
    engine, delay = times(2), blocks.delay(1, real=True, device="cpu")
    pipeline = balun.Pipeline("cpu")
    pipeline.input("x", np.float32, X.shape)
    pipeline.add("twice", engine)
    pipeline.connect("x", "twice.0")
    pipeline.output("y", "twice.0")
    runner = pipeline.runner()
    delay.push(X)

    def use_all(factor):
        assert np.array_equal(engine(X), 2 * X)
        assert np.array_equal(times(factor)(X), factor * X)
        assert np.array_equal(runner(x=X)["y"], 2 * X)
        assert delay.push(X).tolist() == [3, 0, 1, 2]

    def keep_doing(function):
        while is_busy:
            function()

    is_busy, factors = True, iter(range(10, 1000))
    chores = [lambda: times(2)(X), lambda: times(next(factors, 2))]
    threads = [threading.Thread(target=keep_doing, args=[chore], daemon=True) for chore in chores]
    for thread in threads:
        thread.start()
    for factor in [2] * 10 + [3]:
        in_child(use_all, factor)
    is_busy = False
    for thread in threads:
        thread.join()
    use_all(2)


def fork_inside_a_slot():
    entered, may_leave = threading.Event(), threading.Event()
    pipeline = balun.Pipeline("cpu")
    pipeline.callback("wait", lambda: [entered.set(), may_leave.wait()][1], {}, {"y": (bool, ())})
    pipeline.output("y", "wait.y")
    runner = pipeline.runner()
    threading.Thread(target=runner, daemon=True).start()
    entered.wait()

    def is_refused():
        assert "was using this when the process forked" in error_of(runner)

    in_child(is_refused)
    may_leave.set()
    assert runner()["y"]


def fork_while_tracing():
    entered = threading.Event()

    @balun.jit
    def double(x):
        entered.set()
        time.sleep(600)
        return 2 * x

    def is_refused():
        assert "another thread was tracing" in error_of(double, X)

    os.environ["BALUN_DEVICE"] = "cpu"
    threading.Thread(target=double, args=[X], daemon=True).start()
    entered.wait()
    in_child(is_refused)


def fork_after_a_driver(device):
    engines = [times(2, device)]
    result = engines[0](X)

    def is_refused():
        assert "before a fork" in error_of(engines.pop(), X)
        assert "before a fork" in error_of(np.asarray, result)
        assert "before a fork" in error_of(times, 2, device)
        assert np.array_equal(times(2)(X), 2 * X)

    in_child(is_refused)
    assert np.array_equal(engines[0](result), 4 * X)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
