"""Times each feature through each interface that offers it, beside a peer or a floor.

    python bench/interfaces [-d DEVICE] [--build FOLDER] [FEATURE...]

Each figure comes from a process of its own, on a small input and on one ten times the usual size.
A time is the least of several. Memory is the peak resident size of the largest process, compilers
included, and leaves out a GPU's. The gap is Balun's time over the peer's. Rows whose host is not
installed are left out.

features.py lists the rows, inputs.py makes their files, and jobs.c and jobs.py do the work.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from features import HERE, Feature, Job, features

HEADS = "Feature", "Through", "Input", "Time", "MB", "Peer or floor", "Time", "MB", "Gap"
ROUNDS, ENOUGH_SECONDS = 5, 0.7  # for jobs that are timed from outside


@dataclass(frozen=True, order=True)
class Figures:
    seconds: float
    peak_bytes: int

    def cells(self) -> tuple[str, str]:
        units = ("s", 1), ("ms", 1e-3), ("µs", 1e-6)
        unit, size = next((pair for pair in units if self.seconds >= pair[1]), units[-1])
        return f"{self.seconds / size:.3g} {unit}", f"{self.peak_bytes / 1e6:.0f}"


def set_up(build: Path, device: str, folder: Path) -> None:
    """Compiles jobs.c, and gives every later process the same build, device and cache."""

    def put_first(variable: str, *folders: Path) -> None:
        rest = os.environ.get(variable)
        os.environ[variable] = os.pathsep.join([*map(str, folders), *filter(None, [rest])])

    put_first("PATH", folder, build)
    put_first("PYTHONPATH", build / "python", HERE.parent, HERE.parents[1] / "tests" / "python")
    os.environ.update(
        BALUN_DEVICE=device,
        BALUN_CACHE_DIR=str(folder / "cache"),
        BALUN_PYTHON=sys.executable,
        BALUN_PD_OBJECTS=str(build / "puredata"),
        JAX_PLATFORMS="cpu",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        CUDA_CACHE_DISABLE="1",
    )

    flags = ["-O2", f"-I{HERE.parents[1] / 'include'}", f"-L{build}", f"-Wl,-rpath,{build}"]
    subprocess.run(["cc", HERE / "jobs.c", *flags, "-lbalun", "-o", folder / "jobs"], check=True)


@cache
def inputs_in(folder: Path, maker: str | None, size: int) -> Path:
    folder /= f"{maker}-{size}"
    folder.mkdir()
    if maker:
        subprocess.run(
            [sys.executable, HERE / "inputs.py", maker, str(size)], cwd=folder, check=True
        )
    return folder


def run_once(job: Job, folder: Path, size: int) -> Figures:
    """A child starts with its parent's peak memory, so the small C program is the parent."""
    words = [word.format(size=size) for word in job.words]
    done = subprocess.run(
        ["jobs", "watch", *words],
        cwd=folder,
        env=os.environ | dict(job.environment),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")

    for path in folder.glob("out*"):
        (shutil.rmtree if path.is_dir() else os.remove)(path)
    *printed, wall_seconds, peak_bytes = done.stdout.split()
    return Figures(float(printed[-1] if job.times_itself else wall_seconds), int(peak_bytes))


@cache
def measure(job: Job, folder: Path, size: int) -> Figures:
    if job.is_rehearsed:
        run_once(job, folder, size)
    rounds = [run_once(job, folder, size)]
    while not job.times_itself and len(rounds) < ROUNDS:
        if sum(figures.seconds for figures in rounds) > ENOUGH_SECONDS:
            break
        rounds.append(run_once(job, folder, size))
    return min(rounds)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_feature(feature: Feature, root: Path) -> None:
    for job, peer in feature.rows:
        for label, size in feature.sizes.items():
            folder = inputs_in(root, feature.inputs, size)
            ours, beside = measure(job, folder, size), ("",) * 4
            if peer:
                theirs = measure(peer, folder, size)
                beside = peer.title, *theirs.cells(), f"{ours.seconds / theirs.seconds:.2f}"
            print_row(f"`{feature.name}`", job.title, label, *ours.cells(), *beside)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="FEATURE", help="those that start so")
    parser.add_argument("-d", "--device", default="cpu")
    parser.add_argument(
        "--build",
        type=Path,
        default=Path(shutil.which("balun") or HERE.parents[1] / "build/balun").resolve().parent,
        help="has balun, python/ and libbalun.so with its links (default: %(default)s)",
    )
    options = parser.parse_args()
    build = options.build.resolve()

    present = features(build, options.device)
    for name in options.names:
        if not any(feature.name.startswith(name) for feature in present):
            parser.error(f"no {name} here; there are {', '.join(f.name for f in present)}")

    with tempfile.TemporaryDirectory() as folder:
        set_up(build, options.device, Path(folder))
        print_row(*HEADS)
        print("|---|---|---|--:|--:|---|--:|--:|--:|")
        for feature in present:
            if feature.name.startswith(tuple(options.names) or ""):
                print_feature(feature, Path(folder))


if __name__ == "__main__":
    main()
