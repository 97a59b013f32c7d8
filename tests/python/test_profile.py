"""Profiles: the work that they count, the lines that they name, and their reports."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import balun
from test_export_project import nested

N = 1 << 16
X = np.ones(N, np.float32)

DOUBLE = r"""func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = stablehlo.add %x, %x : tensor<64xf32> loc("\22é😀\FF\0A%s.py":7:1)
  return %y : tensor<64xf32>
}"""

# A tool, as NVTX's own header describes one, that prints the ranges.
TOOL = """
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int push(const char *name) { return printf("<%s", name); }
static int pop(void) { return printf(">"); }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get) {
  const NvtxExportTableCallbacks *callbacks = get(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable table;
  unsigned size;
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
"""


def profile(device, fn, *args):
    return balun.compile(fn, *args, device=device).profile(*args, seconds=0.01)


def product_and_sum(x, y):
    product = x * y
    return product + x


def test_a_map_has_its_bytes_and_lines(device):
    result = profile(device, product_and_sum, X, X)
    (kernel,) = result.kernels
    first = product_and_sum.__code__.co_firstlineno
    assert kernel.lines == (f"test_profile.py:{first + 1}", f"test_profile.py:{first + 2}")
    assert f"test_profile.py:{first + 1},{first + 2}" in str(result)
    assert (kernel.bytes, kernel.bound) == (3 * X.nbytes, "memory")
    assert N <= kernel.operations <= 2 * N
    assert min(kernel.us, kernel.floor_us, result.device_us) > 0


def test_a_product_has_its_operations(device):
    a = np.ones((256, 256), np.float32)
    kernels = profile(device, jnp.matmul, a, a).kernels
    assert sum(k.operations for k in kernels) == pytest.approx(256**3, rel=0.1)
    assert max(kernels, key=lambda k: k.operations).bound == "compute"


def test_a_counted_loop_counts_every_step(device):
    def fn(x):
        return jax.lax.scan(lambda y, _: (y * y + x, None), x, length=100)[0]

    kernels = profile(device, fn, X).kernels
    assert 100 * N <= sum(k.runs * k.operations for k in kernels) <= 210 * N


def test_sizes_below_their_bounds_have_no_floor(device, tmp_path):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")
    balun.compile(jnp.sin, spec, bounds={"n": N}, device=device).save(tmp_path / "sine")
    engine = balun.load(tmp_path / "sine", device)
    assert engine.profile(X, seconds=0).kernels[0].bytes == 2 * X.nbytes
    assert engine.profile(X[:9], seconds=0).kernels[0].floor_us is None
    with pytest.raises(balun.Error, match="cannot profile for -1 seconds"):
        engine.profile(X, seconds=-1)


def test_the_trace_has_every_launch_end_to_end(device, tmp_path):
    result = profile(device, nested, X[0], X[:4])
    result.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["name"].startswith("balun_kernel")]

    assert len(slices) == sum(k.runs for k in result.kernels) > len(result.kernels)
    for a, b in itertools.pairwise(slices):
        assert a["ts"] + a["dur"] == pytest.approx(b["ts"])
    assert [s["args"] for s in slices if "args" in s] == json.loads(result.json)["kernels"]
    assert {k.floor_us for k in result.kernels if k.name.endswith("damp")} == {None}


def test_the_command_keeps_a_files_name_as_text(device, tmp_path):
    (tmp_path / "double.mlir").write_text(DOUBLE)
    line = ["balun", "profile", "double.mlir", "-d", device, "--seconds", "0.01"]
    report = json.loads(subprocess.check_output([*line, "--json", "-o", "trace"], cwd=tmp_path))
    assert report["kernels"][0]["lines"] == ['"é😀\ufffd %s.py:7']
    assert json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert b"floor us" in subprocess.check_output(line, cwd=tmp_path)


def test_a_tool_sees_ranges(device, tmp_path):
    headers = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
    if not (headers / "nvtx3").is_dir():
        pytest.skip("the CUDA toolkit is not installed")
    tool = tmp_path / "tool.so"
    compile_tool = ["cc", "-shared", "-fPIC", "-I", headers, "-o", tool, "-x", "c", "-"]
    subprocess.run(compile_tool, input=TOOL.encode(), check=True)

    script = (
        "import balun, numpy, sys\n"
        "engine = balun.compile(sys.argv[1], device=sys.argv[2])\n"
        "engine(numpy.ones(64, 'float32')).block_until_ready()"
    )
    environment = os.environ | {"NVTX_INJECTION64_PATH": str(tool)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, DOUBLE, device], env=environment
    )
    assert printed.count(b"<balun run>") == 1
    assert (b"<balun wait>" in printed) == (device != "cpu")
