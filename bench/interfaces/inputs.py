"""Writes the files that a feature's jobs read, into the present folder: inputs.py NAME SIZE."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import balun

RNG = np.random.default_rng(0)


def chain(stages: int) -> None:
    import compile_time

    Path("program.mlir").write_text(compile_time.lowered_text(compile_time.chain(stages)))


def dense(rows: int) -> None:
    from jobs import program

    fn, args = program("dense", rows)
    balun.compile(fn, *args).save("engine.balun")


def spectrogram(samples: int) -> None:
    import workloads

    x = RNG.standard_normal(samples, np.float32)
    engine = balun.compile(workloads.spectrogram()[0], x)
    engine.save("engine.balun")
    np.save("x.npy", x)
    np.save("y.npy", engine(x))

    pipeline = balun.Pipeline()
    pipeline.input("x", x.dtype, x.shape)
    pipeline.add("engine", engine)
    pipeline.connect("x", "engine.0")
    pipeline.output("y", "engine.0")
    pipeline.save("pipeline.balun")


def streams(_: int) -> None:
    import streams

    made = streams.streams(None)
    for file, name in ("filter", "fir, 400 taps"), ("radio", "fm receiver"), ("rotator",) * 2:
        made[name].save(f"{file}.balun")


def recordings(samples: int) -> None:
    streams(samples)
    RNG.standard_normal(2 * samples, np.float32).tofile("x.cf32")
    RNG.integers(256, size=2 * samples, dtype=np.uint8).tofile("x.cu8")


def slot(prbs: int) -> None:
    """Cells of up to 273 PRB, each with one UE at the highest rate, as jobs.c has them."""
    import nr_slot

    from balun import nr

    width = min(prbs, 273)
    case = nr_slot.Case([ue.replace(n_size_grid=width) for ue in nr_slot.CELLS[: prbs // width]])
    Path("slot.json").write_text(nr.to_json(case.configs))
    nr.Receiver(case.configs, antennas=4).save("receiver.balun")
    transmitter = nr.Transmitter(case.configs)
    transmitter.save("sender.balun")

    bits = [RNG.integers(2, size=ue.tb_size, dtype=np.uint8) for ue in case.configs]
    sent = np.asarray(transmitter(case.configs, bits)).reshape(len(bits), 1, 14, -1)
    grid = nr_slot.through_channel(case, sent, RNG)
    np.save("bits.npy", np.concatenate(bits))
    np.save("grid.npy", grid if len(bits) > 1 else grid[0])
    grid.tofile("grid.raw")


def capture(slots: int) -> None:
    """273 PRB on 4 antennas, in 9-bit block floating point."""
    from test_fronthaul_capture import draw, packet, section, write

    data = section(0, *draw(RNG, (273,))[:2], whole=True)
    frames = [packet(n, symbol, data, eaxc=eaxc) for n, symbol, eaxc in np.ndindex(slots, 14, 4)]
    write(Path("x.pcap"), frames)
    line = "balun nr capture x.pcap -o grids.npy"
    subprocess.run(line.split(), check=True, stdout=subprocess.DEVNULL)


def cuda_calls(_: int) -> None:
    source, flags = Path(__file__).parents[1] / "cuda_calls.cu", "-cudart shared -arch=compute_80"
    if not Path("../cuda_calls").exists():
        libraries = "-lcufft", "-lfftw3f"
        subprocess.run(
            ["nvcc", *flags.split(), source, *libraries, "-o", "../cuda_calls"], check=True
        )


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
