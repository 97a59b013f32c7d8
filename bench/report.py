"""Check and time every program beside XLA, and beside its floor from bytes and flops.

compare.py does the checking and timing, and floor.py explains the floor. "gap" is Balun's time over
the floor. `--json` saves the rows for chart.py.
"""

import argparse
import contextlib
import dataclasses
import io
import json
import statistics
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import compare
import idioms
import jax
import programs
import workloads
from floor import Ceilings

import balun

Builder = Callable[[], programs.Program]
Row = dict[str, Any]

BUILDERS: list[Builder] = workloads.WORKLOADS + programs.WORKLOADS + idioms.WORKLOADS
HEADER = (
    "program            kernels  balun us    xla us speed-up"
    "      MB    Mflop  floor us bound     gap    error"
)


def select(parser: argparse.ArgumentParser, names: list[str]) -> list[Builder]:
    """The builders with these names, or all of them."""
    known = {build.__name__: build for build in BUILDERS}
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no program named {unknown[0]}; there are {', '.join(known)}")
    return [known[name] for name in names or known]


def measure(build: Builder, device: str, ceilings: Ceilings) -> Row:
    """A program that is refused or wrong has a "failure" in place of its figures."""
    row = {"name": build.__name__, "file": f"{build.__module__}.py"}
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            speed_up = compare.compare(build, device)
    except balun.Error as error:
        return row | {"failure": str(error)}

    # compare() gives its other figures only as a line of text.
    _, kernels, ours, theirs, _, _, _, _, error, *_ = printed.getvalue().split()
    if not speed_up:
        return row | {"failure": f"WRONG: relative error {error}"}

    floor = ceilings.floor(*build())
    return row | {
        "kernels": int(kernels),
        "balun_us": float(ours),
        "xla_us": float(theirs),
        "speed_up": speed_up,
        "error": float(error),
        "floor_us": max(floor.bytes_us, floor.flops_us),
        **dataclasses.asdict(floor),
    }


def format_row(row: Row) -> str:
    if "failure" in row:
        return f"{row['name']:18} {row['failure']}"

    bound = "bytes" if row["bytes_us"] > row["flops_us"] else "flops"
    return (
        f"{row['name']:18} {row['kernels']:7} {row['balun_us']:9.1f} {row['xla_us']:9.1f}"
        f" {row['speed_up']:7.2f}x {row['bytes'] / 1e6:7.2f} {row['flops'] / 1e6:8.1f}"
        f" {row['floor_us']:9.1f} {bound} {row['balun_us'] / row['floor_us']:6.1f}x"
        f" {row['error']:8.1e}"
    )


def summarize(rows: Iterable[Row]) -> list[str]:
    """One line for each file of programs."""
    by_file: dict[str, list[Row]] = {}
    for row in rows:
        by_file.setdefault(row["file"], []).append(row)

    lines = []
    for file, group in by_file.items():
        right = [min(row["speed_up"], compare.MEAN_CAP) for row in group if "failure" not in row]
        mean = f", capped mean {statistics.geometric_mean(right):.2f}x" if right else ""
        lines.append(f"{file}: {len(right)} of {len(group)} right{mean}")
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these programs")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the rows")
    options = parser.parse_args()
    builders = select(parser, options.names)
    jax.config.update("jax_default_matmul_precision", "highest")

    device = balun.compile(lambda x: -x, 1.0, device=options.device).device
    ceilings = Ceilings(options.device)
    gflops = {dtype: rate / 1e3 for dtype, rate in ceilings.flops_per_us.items()}
    rates = ", ".join(f"{rate:,.0f} Gflop/s in {dtype}" for dtype, rate in gflops.items())
    print(f"{device.model}, {device.cores} cores: {rates}\n{HEADER}")

    rows = []
    for build in builders:
        rows.append(measure(build, options.device, ceilings))
        print(format_row(rows[-1]), flush=True)
    summary = summarize(rows)
    print(*summary, sep="\n")

    if options.json:
        about = {"device": dataclasses.asdict(device), "jax": jax.__version__, "gflops": gflops}
        saved = about | {"summary": summary, "rows": rows}
        options.json.write_text(json.dumps(saved, indent=1) + "\n")
    return any("failure" in row for row in rows)


if __name__ == "__main__":
    sys.exit(main())
