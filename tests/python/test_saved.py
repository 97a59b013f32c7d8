"""Saving and loading engines, across processes and devices."""

import collections
import os
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import balun

X = np.random.default_rng(0).normal(size=(3, 64)).astype(np.float32)
Extremes = collections.namedtuple("Extremes", ["low", "high"])

WITHOUT_JAX = """
import sys
sys.modules["jax"] = sys.modules["jaxlib"] = None
import balun, numpy as np

engine = balun.load(sys.argv[1], device=sys.argv[2])
result = engine({"x": np.arange(4.0), "pair": (1, np.float32(2))}, bias=0.5)
assert list(result) == ["extremes", "rest"], result
assert (float(result["extremes"].low), float(result["extremes"].high)) == (2.5, 5.5), result
assert type(result["rest"]) is list and result["rest"][0] is None, result
assert type(result["rest"][1]) is tuple and result["rest"][1][0].tolist() == [2.5, 3.5, 4.5, 5.5]

try:
    balun.jit(abs)
except balun.Error as error:
    print(error)
"""


def power_spectrum(x):
    return jnp.abs(jnp.fft.fft(x)) ** 2


def test_runs_without_jax_or_a_compiler_and_keeps_its_pytrees(device, tmp_path):
    def fn(inputs, bias):
        y = inputs["x"] * inputs["pair"][0] + inputs["pair"][1] + bias
        return {"extremes": Extremes(y.min(), y.max()), "rest": [None, (y,)]}

    path, again = tmp_path / "first.balun", tmp_path / "again.balun"
    balun.compile(fn, {"x": np.zeros(4), "pair": (0.0, 0.0)}, 0.0, device=device).save(path)
    balun.load(path, device).save(again)

    bare = {"BALUN_CC": "no-such-cc", "BALUN_NVRTC": "no-such-nvrtc", "BALUN_CACHE_DIR": ""}
    command = [sys.executable, "-c", WITHOUT_JAX, again, device]
    child = subprocess.run(command, env=os.environ | bare, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    assert "pip install jax" in child.stdout


@pytest.mark.parametrize("target", ["sm_80", "sm_86", "sm_89", "sm_90", "sm_120"])
def test_compiles_for_any_gpu_and_loads_anywhere(nvrtc, target, device, tmp_path):
    foreign = balun.compile(power_spectrum, X, device=f"cuda:{target}")
    assert foreign.device.target == target
    assert all("__global__" in kernel.source for kernel in foreign.kernels)

    foreign.save(tmp_path / "engine")
    loaded = balun.load(tmp_path / "engine", device=device)
    assert_allclose(loaded(X), np.abs(np.fft.fft(X)) ** 2, rtol=1e-4, atol=1e-3)


def test_an_engine_for_an_absent_gpu_says_how_to_run_it(nvrtc):
    present = {device.target for device in balun.devices()}
    target = "sm_80" if "sm_80" not in present else "sm_90"
    with pytest.raises(balun.Error, match="can only compile and save"):
        balun.compile(power_spectrum, X, device=f"cuda:{target}")(X)


def test_damaged_and_missing_files_are_refused(tmp_path):
    path = tmp_path / "engine"
    balun.compile(jnp.negative, X, device="cpu").save(path)
    assert_array_equal(balun.load(path, "cpu")(X), -X)

    whole = path.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for damaged in (b"", whole[:middle], flipped):
        path.write_bytes(damaged)
        with pytest.raises(balun.Error, match=str(path)):
            balun.load(path, "cpu")

    with pytest.raises(balun.Error, match="No such file"):
        balun.load(tmp_path / "absent", "cpu")
