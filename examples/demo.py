"""Receive one 5G slot with receiver.py, compiled by Balun and by XLA, and compare the two."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import balun
from air import random_slot, through_channel
from receiver import DATA_SYMBOLS, N_PRB, Received, dmrs_seeds, receive

ANTENNAS = 4
REACH = 1.3  # of the drawings, either way from the origin


def call_us(run: Callable[..., Received], *args: Any) -> float:
    """The median wall time of a call that is waited for."""
    times: list[float] = []
    end = time.perf_counter() + 0.5
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        run(*args).decided.block_until_ready()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def draw_text(symbols: NDArray[Any], rows: int = 21, columns: int = 47) -> str:
    span = (-REACH, REACH)
    counts, _, _ = np.histogram2d(-symbols.imag, symbols.real, (rows, columns), (span, span))
    shades = np.array(list(" .:+*#@"))
    levels = np.rint(np.sqrt(counts / counts.max()) * (len(shades) - 1)).astype(int)
    return "\n".join("  " + "".join(row).rstrip() for row in shades[levels])


def draw_picture(received: NDArray[Any], equalised: NDArray[Any], title: str, path: str) -> None:
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    panels = {"As received on one antenna": received, "Equalised": equalised}
    for axes, (name, symbols) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        reach = max(REACH, np.quantile(np.abs(symbols.real), 0.999))
        axes.plot(symbols.real, symbols.imag, ".", markersize=1, alpha=0.3)
        axes.set(title=name, xlabel="In-phase", ylabel="Quadrature", aspect="equal")
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
    figure.suptitle(title)
    figure.savefig(path, dpi=120)


def xla_device(device: balun.Device) -> Any:
    """JAX's handle on the same device, or on the CPU if JAX was installed without CUDA."""
    if device.name == "cpu" or jax.default_backend() != "gpu":
        return jax.devices("cpu")[0]
    return jax.devices()[int(device.name.removeprefix("cuda:"))]


def demonstrate(device: str | None, snr_db: float, picture: str) -> None:
    rng, seeds = np.random.default_rng(0), dmrs_seeds(slot=0, n_id=1, n_scid=0)
    slot = random_slot(rng, seeds)
    grid, sent = through_channel(rng, slot, ANTENNAS, snr_db), slot[DATA_SYMBOLS]

    start = time.perf_counter()
    engine = balun.compile(receive, grid, seeds, device=device)
    compile_s = time.perf_counter() - start

    title = f"One 5G slot: {N_PRB} PRB, {ANTENNAS} antennas, 16QAM, multipath at {snr_db:g} dB"
    equalised = np.ravel(engine(grid, seeds).equalised)
    print(f"{title}\n\n{draw_text(equalised)}\n")
    print(f"{len(engine.kernels)} kernels for {engine.device.model}, made in {compile_s:.1f} s\n")

    peer = xla_device(engine.device)
    args = jax.device_put((grid, seeds), peer)
    runners: dict[str, Callable[..., Received]] = {
        f"Balun on {engine.device.name}": engine,
        f"XLA on {peer}": jax.jit(receive),
    }
    print(f"{'':16}{'symbol errors':>18}{'error rate':>12}{'call, us':>11}")
    for name, run in runners.items():
        errors = np.count_nonzero(np.abs(np.asarray(run(*args).decided) - sent) > 0.1)
        count = f"{errors} of {sent.size}"
        print(f"{name:16}{count:>18}{errors / sent.size:12.1e}{call_us(run, *args):11.1f}")

    device_us = engine.benchmark(*args).device_us
    print(f"\nBalun's kernels alone take {device_us:.1f} us; a slot lasts 500 us.")
    draw_picture(grid[0, DATA_SYMBOLS].ravel(), equalised, title, picture)
    print(f"The constellation is drawn in {picture}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="default: $BALUN_DEVICE, else the best present")
    parser.add_argument("--snr", type=float, default=18, help="in dB at each antenna (default: 18)")
    parser.add_argument("--picture", default="constellation.png", help="where to draw")
    options = parser.parse_args()

    jax.config.update("jax_default_matmul_precision", "highest")  # as in Balun: no TF32
    try:
        demonstrate(options.device, options.snr, options.picture)
    except (balun.Error, OSError) as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
