"""The rows of the table: for each feature its inputs, and each interface's job with its peer's.

A job runs in the folder of its inputs, and what it writes starts with "out". Those of the command
line are timed from start to exit. Those of C and Python time only the call, and print the seconds.
"""

import importlib.util
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
SYSTEM_PYTHON = "/usr/bin/python3"  # which has GNU Radio


@dataclass(frozen=True)
class Job:
    title: str = field(compare=False)
    words: tuple[str, ...]  # in which {size} stands for the input's size
    times_itself: bool = True
    environment: tuple[tuple[str, str], ...] = ()
    is_rehearsed: bool = False  # once, to fill the cache

    def setting(self, **variables: str) -> "Job":
        return replace(self, environment=self.environment + tuple(variables.items()))


@dataclass(frozen=True)
class Feature:
    name: str
    inputs: str | None  # a function of inputs.py
    sizes: dict[str, int]
    rows: list[tuple[Job, Job | None]]


def c(line: str, title: str = "C") -> Job:
    return Job(title, ("jobs", *line.split()))


def python(line: str, title: str = "Python", program: str = sys.executable) -> Job:
    return Job(title, (program, str(HERE / "jobs.py"), *line.split()))


def whole(title: str, *words: str) -> Job:
    return Job(title, words, times_itself=False)


def command(line: str) -> Job:
    return whole("command", "balun", *line.split())


def cached(job: Job) -> Job:
    return replace(job, is_rehearsed=True)


def cold(job: Job) -> Job:
    return job.setting(BALUN_CACHE_DIR="")


def copy(file: str) -> Job:
    return whole(f"`dd` of {file}", "dd", f"if={file}", "of=out", "bs=1M", "conv=fsync")


def engines(device: str) -> list[Feature]:
    def jax(job: Job) -> Job:
        return job.setting(JAX_PLATFORMS="cuda" if device.startswith("cuda") else "cpu")

    def script(title: str, text: str) -> Job:
        return whole(title, sys.executable, "-c", text)

    def beside(peer: Job, *jobs: Job) -> list[tuple[Job, Job | None]]:
        return [(job, peer) for job in jobs]

    nothing = whole("`true`", "true")
    start = [
        (whole("C", "jobs", "open"), nothing),
        (command("--version"), nothing),
        (script("Python", "import balun"), script("`import numpy`", "import numpy")),
        (
            cached(script("Python, to a first result", "import balun; balun.jit(abs)(1.0)")),
            jax(script("`jax.jit`", "import jax; jax.jit(abs)(1.0)")),
        ),
    ]

    stages = {"1 stage": 1, "10 stages": 10}
    compilers = c("compile"), python("compile chain {size}"), command("compile program.mlir")
    xla = jax(python("xla_compile chain {size}", "`jax.jit`"))
    xla_cached = jax(python("xla_cached chain {size}", "`jax.jit`, cached"))

    weights = {"65 kB of weights": 16, "42 MB of weights": 10240}
    written, read = c("write engine.balun", "`write`, `fsync`"), c("read engine.balun", "`read`")

    samples = {"2,048 samples": 2048, "10M samples": 10 << 20}
    run = c("run", "the engine in C")
    runs = [
        *beside(jax(python("xla_run", "`jax.jit`")), c("run"), python("run_jit", "`balun.jit`")),
        *beside(run, python("run"), python("run_numpy", "Python, NumPy arrays")),
        (command("run engine.balun x.npy -o out.npy"), copy("y.npy")),
    ]
    profiles = c("profile"), python("profile"), command("profile engine.balun --seconds 0.1")

    return [
        Feature("start", None, {"": 0}, start),
        Feature("compile_cold", "chain", stages, beside(xla, *map(cold, compilers))),
        Feature("compile_cached", "chain", stages, beside(xla_cached, *map(cached, compilers))),
        Feature(
            "compile_weights",
            "dense",
            weights,
            beside(
                jax(python("xla_compile dense {size}", "`jax.jit`")),
                cold(python("compile dense {size}")),
            ),
        ),
        Feature("save", "dense", weights, beside(written, c("save"), python("save"))),
        Feature("load", "dense", weights, beside(read, c("load"), python("load"))),
        Feature(
            "export",
            "dense",
            weights,
            beside(written, c("export"), python("export"), command("export engine.balun -o out")),
        ),
        Feature("run", "spectrogram", samples, runs),
        Feature("pipeline", "spectrogram", samples, beside(run, c("slot"), python("slot"))),
        Feature(
            "profile", "spectrogram", samples, beside(whole("`sleep`", "sleep", "0.1"), *profiles)
        ),
    ]


def streams() -> list[Feature]:
    scipy, push = python("scipy_filter {size}", "SciPy"), c("push filter.balun {size}")
    in_c = c("push radio.balun {size}", "one push in C")
    return [
        Feature(
            "stream",
            "streams",
            {"512 samples": 512, "2M samples": 2 << 20},
            [(push, scipy), (python("push filter.balun {size}"), replace(push, title="C"))],
        ),
        Feature(
            "recording",
            "recordings",
            {"24k samples": 24_000, "24M samples": 24_000_000},
            [
                (command("run rotator.balun x.cf32 -o out.npy"), copy("x.cf32")),
                (replace(command("run radio.balun x.cu8 -o out.npy"), title="command, FM"), in_c),
            ],
        ),
    ]


def nr() -> list[Feature]:
    def rows(verb: str, line: str) -> list[tuple[Job, Job | None]]:
        return [
            (c(verb), c(f"{verb} alone", "its kernels")),
            (python(verb), c(verb)),
            (command(f"nr {verb} slot.json {line} -o out.npy"), copy("grid.npy")),
        ]

    prbs = {"4 PRB": 4, "10 x 273 PRB": 2730}
    build = cold(command("nr build receiver slot.json -o out.balun"))
    link = cached(python("simulate {size}"))
    simulate = "nr simulate --frc G-FR1-A4-11 --channel TDLC300-100 --snr 9 --slots {size}"
    found = [
        Feature("nr_build", "slot", prbs, [(build, None)]),
        Feature("nr_receive", "slot", prbs, rows("receive", "grid.npy --receiver receiver.balun")),
        Feature(
            "nr_transmit", "slot", prbs, rows("transmit", "bits.npy --transmitter sender.balun")
        ),
        Feature(
            "nr_simulate",
            None,
            {"10 slots": 10, "2,000 slots": 2000},
            [(link, None), (command(simulate), replace(link, title="Python, once built"))],
        ),
    ]
    if importlib.util.find_spec("pytest"):  # the packets are those of the tests
        capture = command("nr capture x.pcap -o out.npy"), copy("grids.npy")
        found.append(Feature("nr_capture", "capture", {"1 slot": 1, "100 slots": 100}, [capture]))
    return found


def hosts(build: Path, device: str) -> list[Feature]:
    def flowgraph(chain: str, title: str) -> tuple[Job, Job]:
        fused = python(f"flowgraph {chain} {{size}} {device}", title, SYSTEM_PYTHON)
        stock = python(f"flowgraph {chain} {{size}}", "stock blocks", SYSTEM_PYTHON)
        path = f"{build}/gnuradio/python:{HERE.parent}"
        return fused.setting(PYTHONPATH=path), stock.setting(PYTHONPATH=path)

    def transform(title: str, *place: str) -> tuple[Job, Job]:
        program = "balun", "cuda", "../cuda_calls", "4096", "{size}"
        ours, theirs = Job(title, (*program, "cufft", *place)), (*program, "fftw", *place)
        return cached(ours.setting(BALUN_THREADS="1")), Job("FFTW", theirs)

    found = []
    if shutil.which("nvcc") and (build / "cuda").is_dir() and device.startswith("cpu"):
        rows = [transform("cuFFT, one thread"), transform("the same, in place", "in-place")]
        sizes = {"1 x 4,096": 1, "560 x 4,096": 560}
        found.append(Feature("cuda", "cuda_calls", sizes, list(rows)))

    if any(build.glob("gnuradio/python/**/*.so")):
        rows = [flowgraph("spectrum", "spectrum, 1M samples"), flowgraph("fft", "its FFT alone")]
        sizes = {"1,000 points": 1000, "40,960 points": 40960}
        found.append(Feature("gnuradio", None, sizes, list(rows)))

    if shutil.which("pd") and any(build.glob("puredata/balun~*")):
        lifted = python(f"patch {{size}} {device}", "`[balun~]`, 64 samples")
        row = lifted, python("patch {size}", "stock objects")
        found.append(Feature("puredata", None, {"8 voices": 8, "2,560 voices": 2560}, [row]))
    return found


def features(build: Path, device: str) -> list[Feature]:
    return engines(device) + streams() + nr() + hosts(build, device)
