"""A test that takes `device` runs on every device that could be the default, or on those that
BALUN_TEST_DEVICES names. The other back ends get a sample, in test_backends.py."""

import gc
import importlib
import importlib.metadata
import importlib.util
import os
import signal
import subprocess
from pathlib import Path

import pytest

# JAX would otherwise claim most of a GPU's memory, and multiply in TF32.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")

# XLA and BLAS are only the oracles here. Left alone, the one takes longer to compile than Balun,
# and the other spins on the cores of other workers. An XLA that lacks a flag aborts, and
# TensorFlow brings its own.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
JAXLIB = importlib.metadata.version("jaxlib")
if JAXLIB.startswith("0.10.") and not importlib.util.find_spec("tensorflow"):
    os.environ.setdefault(
        "XLA_FLAGS",
        "--xla_cpu_use_fusion_emitters=false --xla_llvm_disable_expensive_passes=true "
        "--xla_backend_optimization_level=1",  # at 0 it would round differently
    )

gc.set_threshold(50_000)  # tracing makes many objects and few cycles

import balun  # noqa: E402

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

PRESENT = [device.name for device in balun.devices()]
DEVICES = os.environ.get("BALUN_TEST_DEVICES", "").split() or PRESENT[: PRESENT.index("cpu") + 1]
ROOT = Path(__file__).parents[2]
BUILD = Path(balun.__file__).parents[2]

collect_ignore = [] if "cuda:0" in DEVICES else ["test_gpu.py"]


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One for the whole run. Each of its workers has a folder inside the run's."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BALUN_CACHE_DIR", str(folder / "cache"))
        patch.delenv("BALUN_DEVICE", raising=False)
        yield


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    command = ["cmake", "--install", BUILD, "--prefix", folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder


@pytest.fixture
def installed(prefix, monkeypatch):
    """Lets pkg-config and the loader find the library, as docs/c-api.md says."""
    (package,) = prefix.rglob("balun.pc")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(package.parent))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(package.parents[1]), prepend=os.pathsep)


def missing(what):
    """Skips the test, unless BALUN_TEST_REQUIRE_DATA says that everything must run."""
    if os.environ.get("BALUN_TEST_REQUIRE_DATA"):
        pytest.fail(what)
    pytest.skip(what, allow_module_level=True)


def require(device):
    """Gives the name back, unless it is OpenCL's and that is `missing`."""
    if device == "opencl" and "opencl:0" not in PRESENT:
        missing("there is no OpenCL device: install pocl-opencl-icd")
    return device


def optional(module):
    """Imports from a framework that may be `missing`."""
    package = module.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        missing(f"{package} is not installed")
    return importlib.import_module(module)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("BALUN_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        missing(f"there is no test data in {folder}: set BALUN_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def nvrtc():
    identity = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
    try:
        balun.compile(identity, device="cuda:sm_90")
    except balun.Error as error:
        if "cannot open NVRTC" not in str(error):
            raise
        missing(str(error))
