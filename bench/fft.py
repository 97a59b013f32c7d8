"""Time a plain batched complex64 FFT beside the device's own library: FFTW or cuFFT.

Both sides work out of place and are timed as `Engine.benchmark` finds `device_us`: the median over
batches of runs back to back, which on a GPU are one CUDA graph between two events. FFTW has
measured plans, and the better of one thread and as many as Balun has. Both results are checked
against NumPy in double precision. The ratio is Balun's time over the peer's: lower is better.

FFTW comes from the package libfftw3-single3, and cuFFT through CuPy.
"""

import argparse
import ctypes
import functools
import statistics
import sys
import time
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from compare import relative_error

import balun

LENGTHS = [2**k for k in range(6, 17)] + [1200, 3276, 4099]
TOLERANCE = 1e-5  # of the worst element; a sound float32 transform stays near 1e-6
BATCH_US, MOST_REPEATS, BUDGET_US = 2000, 1024, 100_000
FFTW_FORWARD, FFTW_MEASURE = -1, 0

# Given a number of repeats, a function that times one batch of them, in microseconds.
Batches = Callable[[int], Callable[[], float]]


def median_us(batch_of: Batches) -> float:
    once_us = batch_of(1)()
    repeats = int(np.clip(BATCH_US / once_us, 1, MOST_REPEATS))
    samples = int(np.clip(BUDGET_US / (once_us * repeats), 3, 1000))

    batch_us = batch_of(repeats)
    return statistics.median(batch_us() for _ in range(samples)) / repeats


def aligned_array(shape: tuple[int, ...]) -> np.ndarray:
    size_bytes = 8 * int(np.prod(shape))
    memory = np.empty(size_bytes + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size_bytes].view(np.complex64).reshape(shape)


# ---- FFTW


@functools.cache
def load_fftw() -> ctypes.CDLL:
    """The threads library depends on the main one, and so gives access to both."""
    fftw = ctypes.CDLL("libfftw3f_threads.so.3")
    integer, pointer = ctypes.c_int, ctypes.c_void_p
    array = [pointer, pointer, integer, integer]  # data, embedding, stride, distance

    plan = fftw.fftwf_plan_many_dft
    plan.argtypes = [integer, pointer, integer, *array, *array, integer, ctypes.c_uint]
    plan.restype = pointer
    fftw.fftwf_execute.argtypes = fftw.fftwf_destroy_plan.argtypes = [pointer]

    if not fftw.fftwf_init_threads():
        raise RuntimeError("FFTW cannot start its threads")
    return fftw


def time_fftw_plan(x: np.ndarray, threads: int) -> tuple[float, np.ndarray]:
    fftw = load_fftw()
    batch, length = x.shape
    source, result = aligned_array(x.shape), aligned_array(x.shape)

    fftw.fftwf_plan_with_nthreads(threads)
    plan = fftw.fftwf_plan_many_dft(
        1, ctypes.byref(ctypes.c_int(length)), batch,
        source.ctypes.data, None, 1, length,
        result.ctypes.data, None, 1, length,
        FFTW_FORWARD, FFTW_MEASURE,
    )  # fmt: skip
    if not plan:
        raise RuntimeError(f"FFTW has no plan for {batch} transforms of length {length}")

    source[...] = x  # only now, as planning overwrites it
    fftw.fftwf_execute(plan)

    def batch_us(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            fftw.fftwf_execute(plan)
        return (time.perf_counter() - start) * 1e6

    us = median_us(lambda repeats: functools.partial(batch_us, repeats))
    fftw.fftwf_destroy_plan(plan)
    return us, result


def time_fftw(x: np.ndarray, device: balun.Device) -> tuple[float, np.ndarray]:
    time.sleep(0.02)  # lets Balun's spinning workers fall asleep
    trials = [time_fftw_plan(x, threads) for threads in {1, device.cores}]
    return min(trials, key=lambda trial: trial[0])


# ---- cuFFT


def time_cufft(x: np.ndarray, device: balun.Device) -> tuple[float, np.ndarray]:
    import cupy
    from cupy.cuda import cufft

    ordinal = int(device.name.partition(":")[2] or 0)
    with cupy.cuda.Device(ordinal), cupy.cuda.Stream(non_blocking=True) as stream:
        source = cupy.asarray(x)
        result = cupy.empty_like(source)
        plan = cufft.Plan1d(x.shape[1], cufft.CUFFT_C2C, x.shape[0])
        plan.fft(source, result, cufft.CUFFT_FORWARD)  # loads its kernels before any capture
        stream.synchronize()

        def batch_us(graph: cupy.cuda.Graph) -> float:
            graph.launch(stream)  # keeps the device busy while the one that counts is queued
            start = stream.record()
            graph.launch(stream)
            stop = stream.record()
            stream.synchronize()
            return cupy.cuda.get_elapsed_time(start, stop) * 1e3

        def batch_of(repeats: int) -> Callable[[], float]:
            stream.begin_capture()
            for _ in range(repeats):
                plan.fft(source, result, cufft.CUFFT_FORWARD)
            return functools.partial(batch_us, stream.end_capture())

        return median_us(batch_of), cupy.asnumpy(result)


# ---- The table


def compare_length(length: int, batch: int, device: str) -> float | None:
    """Print one row and return the ratio, or None unless both results are right."""
    x = aligned_array((batch, length))
    x.real, x.imag = np.random.default_rng(length).normal(size=(2, batch, length))
    want = np.fft.fft(x.astype(np.complex128)).astype(np.complex64)

    try:
        engine = balun.compile(jnp.fft.fft, x, device=device)
    except balun.Error as error:
        print(f"{length:6} {batch:6} {error}")
        return None

    our_error = relative_error(np.asarray(engine(x)), want)
    our_us = engine.benchmark(x).device_us
    time_peer = time_fftw if device.startswith("cpu") else time_cufft
    peer_us, peer_result = time_peer(x, engine.device)
    peer_error = relative_error(peer_result, want)

    right = max(our_error, peer_error) <= TOLERANCE
    print(
        f"{length:6} {batch:6} {len(engine.kernels):7} {our_us:9.1f} {peer_us:9.1f}"
        f" {our_us / peer_us:6.2f} {our_error:9.1e} {peer_error:10.1e}{'' if right else '  WRONG'}",
        flush=True,
    )
    return our_us / peer_us if right else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lengths", nargs="*", type=int, default=LENGTHS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--elements",
        type=int,
        action="append",
        metavar="LOG2",
        help="a batch holds about 2^LOG2 elements; may be repeated (default: 18 and 22)",
    )
    parser.add_argument("--within", type=float, default=np.inf, help="fail on a higher ratio")
    options = parser.parse_args()

    peer = "fftw" if options.device.startswith("cpu") else "cufft"
    print(f"length  batch kernels  balun us {peer:>6} us  ratio our error peer error")
    ratios = [
        compare_length(length, max(1, round(2**log2 / length)), options.device)
        for log2 in options.elements or [18, 22]
        for length in options.lengths
    ]

    right = [ratio for ratio in ratios if ratio is not None]
    if right:
        mean = statistics.geometric_mean(right)
        print(f"{len(right)} of {len(ratios)} right, mean ratio {mean:.2f}, worst {max(right):.2f}")
    return len(right) < len(ratios) or max(right) > options.within


if __name__ == "__main__":
    sys.exit(main())
