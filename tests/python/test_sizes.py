"""An engine with a run-time size, which only C can build, called from Python and the command."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import balun

BOUND = 1000
F32, SUBTRACT = 11, 1  # from balun/types.h and balun/graph.h


class Shape(ctypes.Structure):
    _fields_ = [("rank", ctypes.c_int), ("dims", ctypes.c_int64 * 16)]


class Pointer(ctypes.c_void_p):
    """ctypes passes a subclass on as it is, where it would turn c_void_p into an int."""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Subtracts `b` from `a`, both float32[n] with n up to BOUND."""
    c = ctypes.CDLL(str(Path(shutil.which("balun")).resolve().with_name("libbalun.so")))
    c.balun_bounded_input.restype = c.balun_binary.restype = Pointer
    path = tmp_path_factory.mktemp("sizes") / "subtract.balun"
    graph, device, engine = Pointer(), Pointer(), Pointer()

    assert c.balun_graph_create(ctypes.byref(graph), None) == 0
    sizes = (ctypes.c_int * 1)(c.balun_size(graph, b"n", ctypes.c_int64(BOUND)))
    a = c.balun_bounded_input(graph, b"a", F32, Shape(1, (BOUND,)), sizes)
    b = c.balun_bounded_input(graph, b"b", F32, Shape(1, (BOUND,)), sizes)
    c.balun_output(graph, b"difference", c.balun_binary(graph, SUBTRACT, a, b))

    assert c.balun_device_open(b"cpu", ctypes.byref(device), None) == 0
    assert c.balun_compile(graph, device, ctypes.byref(engine), None) == 0
    assert c.balun_engine_save(engine, bytes(path), b"a note of the user's own", None) == 0
    c.balun_engine_destroy(engine)
    c.balun_graph_destroy(graph)
    return path


def ramp(n):
    return np.arange(n, dtype=np.float32)


def test_sizes_come_from_the_arguments(saved, device):
    subtract = balun.load(saved, device)
    results = {n: subtract(3 * ramp(n), ramp(n)) for n in (BOUND, 0, 1, 65, 64, 999)}
    for n, result in results.items():
        assert_array_equal(np.asarray(subtract(result, b=ramp(n))), ramp(n), strict=True)

    with pytest.raises(balun.Error, match=r"'a': expected float32\[n<=1000\], got float32\[1001\]"):
        subtract(ramp(1001), ramp(1001))
    with pytest.raises(balun.Error, match="argument 'b': expected n = 3 as in 'a', got 4"):
        subtract(ramp(3), ramp(4))


def test_sizes_come_from_the_files(saved, device, tmp_path):
    def run(a, b):
        np.save(tmp_path / "a.npy", a)
        np.save(tmp_path / "b.npy", b)
        command = ["balun", "run", saved, "a.npy", "b.npy", "-o", "out.npy", "-d", device]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    assert run(3 * ramp(77), ramp(77)) == ""
    assert_array_equal(np.load(tmp_path / "out.npy"), 2 * ramp(77), strict=True)
    assert "b.npy: expected n = 3 as in a.npy, got 4" in run(ramp(3), ramp(4))


def test_saving_again_keeps_a_foreign_note(saved, tmp_path):
    balun.load(saved, "cpu").save(tmp_path / "again")
    assert b"a note of the user's own" in (tmp_path / "again").read_bytes()
