"""Times Pure Data patches with and without [balun~], side by side, in `pd -batch`.

    python bench/puredata.py                   voices, instruments and a spectral patch
    python bench/puredata.py examples          Pd's audio examples
    python bench/puredata.py voices --device cpu cuda --block 256 --voices 256 4096 65536

A figure is the wall time of a stretch of the render, once the patch is loaded and compiled. It
includes all that Pd does in a tick. Gains compare the quickest stretches, as the least disturbed.
"""

import argparse
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "python"))

from pd_patches import RATE, Examples, Patch, run_pd


def time_patch(pd, folder, top, samples, rounds):
    """Microseconds for 64 samples in each round of that many, and the console."""
    start = top.add("t b b", top.add("loadbang"))
    top.message("; pd dsp 1", (start, 1))
    first = top.add(f"delay {4 * samples + 32} 1 samp", start)
    lap = top.add("t b b", top.add(f"metro {samples} 1 samp", first))
    top.add("print lap", top.add("realtime", lap, (lap, 1)))
    top.message("; balun print; pd quit", top.add(f"delay {rounds * samples + 1} 1 samp", first))
    top.save(folder / "timed.pd")

    console = run_pd(pd, folder / "timed.pd")
    laps_ms = np.array(re.findall(r"lap: (\S+)", console)[1:], float)
    return 64000 * laps_ms / samples, console


def add_voice(patch, hertz):
    return patch.add("*~ 0.004", patch.add("lop~ 2000", patch.add(f"osc~ {hertz}")))


def written_out(_, count):
    patch = Patch()
    patch.add("outlet~", [add_voice(patch, 100 + i) for i in range(count)])
    return patch


def envelope(voice, name="line~"):
    return voice.add(name, voice.message("1 900000", voice.add("loadbang")))


def add_fm(voice, hertz):
    depth = voice.add("*~", voice.add(f"osc~ {hertz}"), envelope(voice))
    return voice.add("*~", voice.add("osc~", voice.add(f"+~ {hertz}", depth)), envelope(voice))


def add_subtractive(voice, hertz):
    centre = voice.add("+~ 500", voice.add("*~ 900", envelope(voice, "vline~")))
    saw = voice.add("-~ 0.5", voice.add(f"phasor~ {hertz}"))
    return voice.add("*~", voice.add("vcf~ 3", saw, centre), envelope(voice, "vline~"))


def add_sampler(voice, hertz):
    index = voice.add("*~ 40000", voice.add("phasor~ 1"))
    return voice.add("*~", voice.add("tabread4~ sample", index), envelope(voice))


def add_string(voice, hertz):
    loop = voice.add("*~ 0.9", voice.add("lop~ 4000", voice.add("delread~ $0-string 5")))
    voice.add("delwrite~ $0-string 20", [loop, voice.add("noise~")])
    return loop


def add_chorus(voice, hertz):
    voice.add("delwrite~ $0-line 20", voice.add(f"phasor~ {hertz}"))
    return voice.add("delread4~ $0-line", voice.add("+~ 9", voice.add("osc~ 0.3")))


def add_switched(voice, hertz):
    voice.add("switch~", voice.message("1", voice.add("loadbang")))
    return add_voice(voice, hertz)


INSTRUMENTS = [add_fm, add_subtractive, add_sampler, add_string, add_chorus, add_switched]


def cloned(folder, count, add=add_voice):
    voice = Patch()
    voice.add("outlet~", add(voice, "$1"))
    voice.save(folder / "voice.pd")
    patch = Patch()
    patch.add("table sample 44100")
    patch.add("outlet~", patch.add(f"clone -s 100 voice {count}"))
    return patch


def spectral(*_):
    """A spectral gate: each bin is turned down by how far it is below a threshold."""
    frame = Patch()
    frame.add("block~ 4096 16")
    window = frame.add("tabreceive~ hann")
    bins = frame.add("rfft~", frame.add("*~", frame.add("inlet~"), window))
    parts = [(bins, 0), (bins, 1)]
    power = frame.add("+~", *(frame.add("*~", part, part) for part in parts))
    above = frame.add("max~ 0", frame.add("-~ 100", power))
    gain = frame.add("sqrt~", frame.add("/~", above, frame.add("+~ 1e-20", power)))
    back = frame.add("rifft~", *(frame.add("*~", part, gain) for part in parts))
    frame.add("outlet~", frame.add("/~ 24576", frame.add("*~", back, window)))

    patch = Patch()
    patch.add("table hann 4096")
    patch.message("; hann cosinesum 4096 0.5 -0.5", patch.add("loadbang"))
    patch.add("outlet~", patch.subpatch(frame, patch.add("noise~")))
    return patch


def top_of(patch, device, block):
    """A top patch that holds this one, with [balun~] in it unless the device is "stock"."""
    patch.add("spigot" if device == "stock" else f"balun~ {device}", patch.add("r balun"))
    patch.add(f"block~ {block}")
    top = Patch()
    top.subpatch(patch)
    return top


def compare(args, folder, title, make, count=0):
    """Prints a row for each device. A round is one block where there are many voices."""
    first_us = None
    for device in args.device:
        top = top_of(make(folder, count), device, args.block)
        samples = args.block if count > 4096 else max(args.block, 2048)
        laps, console = time_patch(args.pd, folder, top, samples, args.rounds)
        assert "error" not in console, console

        laps *= args.block / 64
        first_us = first_us or laps.min()
        cells = "".join(f"{us:12.2f}" for us in np.percentile(laps, [0, 50, 100]))
        print(f"{title:20}{device:8}{cells}{first_us / laps.min():8.1f}x", flush=True)


def time_example(examples, name):
    best, lifted = {}, None
    for box in [None, "balun~"] * 2:
        examples.prepare(name, box)
        top, _ = examples.top(listens=False)
        laps, console = time_patch(examples.pd, examples.folder, top, 16384, 20)
        best[box] = min(laps.min(), best.get(box, np.inf))
        lifted = re.search(r"(\d+) of (\d+) signal", console) or lifted
    return best[None], best["balun~"], int(lifted[1]), int(lifted[2])


def time_examples(args, folder):
    examples = Examples(args.pd, folder)
    names = [name for name in examples.names if re.match(args.only, name)]
    rows = {name: time_example(examples, name) for name in names}
    rows = {name: row for name, row in rows.items() if row[3]}
    gains = {name: row[0] / row[1] for name, row in rows.items()}
    for name in sorted(gains, key=gains.get)[: args.slowest]:
        print("{:32} {:8.3f} us {:8.3f} us, {} of {} lifted".format(name, *rows[name]), end="")
        print(f" {gains[name]:6.2f}x")

    lifted, count = (sum(row[i] for row in rows.values()) for i in (2, 3))
    print(f"{len(rows)} examples, {lifted} of {count} objects lifted ({100 * lifted / count:.1f}%)")
    print(
        "least, median and most gain:", np.percentile(list(gains.values()), [0, 50, 100]).round(2)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "parts", nargs="*", default=["voices", "written", "instruments", "spectral"]
    )
    parser.add_argument("--pd", default="pd")
    parser.add_argument("--device", nargs="+", default=["stock", "cpu"])
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--block", type=int, default=64)
    parser.add_argument("--voices", type=int, nargs="+", default=[256])
    parser.add_argument("--only", default="", help="a pattern for the examples' names")
    parser.add_argument("--slowest", type=int, default=8, help="how many examples to list")
    args = parser.parse_args()

    print(f"Microseconds for a block of {1e6 * args.block / RATE:.0f}: least, median, most; gain")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in args.voices:
            if "voices" in args.parts:
                compare(args, folder, f"clone of {count}", cloned, count)
            if "written" in args.parts:
                compare(args, folder, f"{count} written out", written_out, count)
        for add in INSTRUMENTS if "instruments" in args.parts else []:
            for count in (8, 64):
                title = f"{count} {add.__name__.removeprefix('add_')}"
                compare(args, folder, title, partial(cloned, add=add), count)
        if "spectral" in args.parts:
            compare(args, folder, "spectral gate", spectral)
        if "examples" in args.parts:
            time_examples(args, folder)


if __name__ == "__main__":
    main()
