"""Times one call from Python, and prints the seconds: jobs.py NAME [ARGUMENT...].

Each job imports only what it needs, since that counts towards its memory.
"""

import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SECONDS = 0.15


def once(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def least(action: Callable[[], object]) -> float:
    best, end = min(once(action), once(action)), time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        best = min(best, once(action))
    return best


def load_engine() -> Any:
    import balun

    return balun.load("engine.balun")


# ---- Compiling


def program(name: str, size: int) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    if name == "chain":
        import compile_time

        return compile_time.chain(size)
    weights = np.random.default_rng(0).standard_normal((1024, size), np.float32)
    return lambda x: x @ weights, (np.ones((4, 1024), np.float32),)


def compile(name: str, size: int) -> float:
    """Tracing is included. The first compilation of a process also loads JAX's lowerings."""
    import balun

    fn, args = program(name, size)
    balun.compile(abs, 1.0)
    return once(lambda: balun.compile(fn, *args))


def xla_compile(name: str, size: int) -> float:
    import jax

    fn, args = program(name, size)
    jax.jit(abs)(1.0)
    return once(lambda: jax.jit(fn).lower(*args).compile())


def xla_cached(name: str, size: int) -> float:
    import jax

    jax.config.update("jax_compilation_cache_dir", "out")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    xla_compile(name, size)
    jax.clear_caches()
    return xla_compile(name, size)


# ---- Engines


def save() -> float:
    engine = load_engine()
    return least(lambda: engine.save("out"))


def load() -> float:
    return least(load_engine)


def export() -> float:
    engine, numbers = load_engine(), itertools.count()
    return least(lambda: engine.export(f"out{next(numbers)}"))


def call(fn: Callable[[Any], Any], x: Any) -> float:
    return least(lambda: fn(x).block_until_ready())


def on_device() -> Any:
    import balun

    return balun.jit(lambda x: x)(np.load("x.npy"))


def run() -> float:
    return call(load_engine(), on_device())


def run_numpy() -> float:
    engine, x = load_engine(), np.load("x.npy")
    return least(lambda: np.asarray(engine(x)))


def run_jit() -> float:
    import workloads

    import balun

    return call(balun.jit(workloads.spectrogram()[0]), on_device())


def xla_run() -> float:
    import jax
    import workloads

    return call(jax.jit(workloads.spectrogram()[0]), jax.device_put(np.load("x.npy")))


def slot() -> float:
    import balun

    x = np.load("x.npy")
    with balun.Pipeline.load("pipeline.balun").runner() as runner:
        return least(lambda: runner(x=x))


def profile() -> float:
    engine, x = load_engine(), np.load("x.npy")
    return once(lambda: engine.profile(x, seconds=0.1))


# ---- Streams


def noise(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(2 * count, np.float32).view(np.complex64)


def push(file: str, count: int) -> float:
    import balun

    stream, x = balun.load_stream(file), noise(count)
    return least(lambda: stream.push(x))


def scipy_filter(count: int) -> float:
    import scipy.signal as sig

    taps, x = sig.firwin(400, 0.2).astype(np.float32), noise(count + 399)
    ways = np.convolve, sig.oaconvolve
    return min(least(lambda way=way: way(x, taps, "valid")) for way in ways)


# ---- 5G NR


def receive() -> float:
    from balun import nr

    receiver, ues = nr.Receiver.load("receiver.balun"), nr.load("slot.json")
    grid = np.load("grid.npy")
    assert receiver(ues, grid).crc_ok.all()
    return least(lambda: receiver(ues, grid))


def transmit() -> float:
    from balun import nr

    transmitter, ues = nr.Transmitter.load("sender.balun"), nr.load("slot.json")
    payloads = [row.tobytes() for row in np.packbits(np.load("bits.npy")).reshape(len(ues), -1)]
    return least(lambda: transmitter(ues, payloads).block_until_ready())


def simulate(slots: int) -> float:
    from balun.nr.simulation import Link, Scenario

    link = Link(Scenario.of("G-FR1-A4-11", "TDLC300-100"))
    link.run(9, slots=1)
    return once(lambda: link.run(9, slots=slots))


# ---- Hosts, which are stock without a device


def flowgraph(chain: str, points: int, device: str | None = None) -> float:
    import gnuradio_chains as chains

    chains.balun.fuse(device, None)
    length = 2 if chain == "fft" else None
    return min(chains.measure(chains.spectrum(points)[:length], SECONDS)[1] for _ in "abc") / 1e3


def patch(voices: int, device: str | None = None) -> float:
    import puredata

    folder = Path()
    top = puredata.top_of(puredata.cloned(folder, voices), device or "stock", 64)
    return float(puredata.time_patch("pd", folder, top, 2048, 20)[0].min()) / 1e6


if __name__ == "__main__":
    arguments = [int(word) if word.isdigit() else word for word in sys.argv[2:]]
    print(globals()[sys.argv[1]](*arguments))
