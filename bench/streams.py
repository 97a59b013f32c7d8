"""Millions of samples a second through streams of ready blocks, from and to NumPy arrays.

python bench/streams.py [--device cuda]
"""

import argparse
import time
from functools import partial

import numpy as np
import scipy.signal as sig

import balun
from balun import blocks

PUSHES = (512, 16384, 1 << 21)


def streams(device: str | None) -> dict[str, balun.Stream]:
    block = partial(blocks.block, device=device)
    return {
        "rotator": block("rotator", frequency=0.1),
        "fir, 400 taps": block("fir", taps=sig.firwin(400, 0.2)),
        "fm receiver": block(
            "translating_fir", taps=sig.firwin(115, 0.08), decimation=5, frequency=0.1
        )
        | block("quadrature_demodulator")
        | block("fir", np.float32, taps=sig.firwin(771, 0.09), decimation=10)
        | block("direct_iir", np.float32, feedforward=[0.12, 0.12], feedback=[1, -0.76]),
        "channelizer, 64": block("channelizer", channels=64, taps=sig.firwin(768, 0.012)),
        "iir, 3 sections": block("iir", sections=sig.butter(6, 0.2, output="sos")),
        "agc": block("agc"),
    }


def rate(stream: balun.Stream, x: np.ndarray) -> float:
    stream.push(x)
    times, end = [], time.perf_counter() + 0.05
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        stream.push(x)
        times.append(time.perf_counter() - start)
    return len(x) / float(np.median(times)) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu:single")
    noise = np.random.default_rng(0).standard_normal(2 * max(PUSHES), np.float32).view(np.complex64)

    print(f"{'samples in a push':18}", *(f"{count:9}" for count in PUSHES))
    for name, stream in streams(parser.parse_args().device).items():
        print(
            f"{name:18}", *(f"{rate(stream, noise[:count]):9.0f}" for count in PUSHES), flush=True
        )


if __name__ == "__main__":
    main()
