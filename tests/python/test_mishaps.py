"""Ctrl-C, forks and full disks. full_disk_test.c fails and kills a save at each of its steps."""

import os
import subprocess
import sys

import numpy as np
import pytest

import balun
import mishaps
from conftest import DEVICES, require

DRIVERS = dict.fromkeys([*DEVICES[:-1], "opencl"])


def survives(*words):
    ended = subprocess.run(
        [sys.executable, mishaps.__file__, *words], capture_output=True, text=True, timeout=200
    )
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("where", dict.fromkeys([*DEVICES, "opencl"]))
def test_ctrl_c_ends_an_endless_loop(where):
    survives("endless_loop", require(where))


def test_ctrl_c_leaves_a_long_run_behind():
    survives("counted_loop")


def test_a_fork_beside_threads_that_run_and_compile():
    survives("fork_beside_threads")


def test_unloading_a_kernel_takes_no_lock_that_an_older_glibc_holds_in_a_fork(tmp_path):
    mishaps.times(5).save(tmp_path / "saved")
    saved = (tmp_path / "saved").read_bytes()
    assert b"\x7fELF" in saved and b"__cxa_finalize" not in saved


def test_a_fork_while_another_thread_is_in_a_slot():
    survives("fork_inside_a_slot")


@pytest.mark.large
def test_a_fork_while_another_thread_traces():
    survives("fork_while_tracing")


@pytest.mark.parametrize("where", DRIVERS)
def test_a_driver_stays_with_the_parent(where):
    survives("fork_after_a_driver", require(where))


# ---- Files

MOST_BYTES = 200_000
LARGE = """func.func @main() -> tensor<100000xf32> {
  %y = stablehlo.iota dim = 0 : tensor<100000xf32>
  return %y : tensor<100000xf32>
}"""


def run_short_of_room(*words):
    wrapper = f'ulimit -f {MOST_BYTES // 512}; exec "$@"'
    return subprocess.run(["sh", "-c", wrapper, "sh", *words], capture_output=True, text=True)


def test_the_command_keeps_the_old_output(tmp_path):
    program, out = tmp_path / "large.balun", tmp_path / "out.npy"
    balun.compile(LARGE, device="cpu").save(program)
    out.write_text("old")
    ended = run_short_of_room("balun", "run", program, "-d", "cpu", "-o", out)
    assert ended.returncode > 0 and f"{out}: File too large" in ended.stderr
    assert out.read_text() == "old" and len(os.listdir(tmp_path)) == 2


def test_an_abandoned_draft_goes_with_the_next_save(tmp_path):
    out = tmp_path / "out"
    out.write_text("old")
    script = f"""import signal, sys, balun._core
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
balun._core.replace_file({bytes(out)}, bytes({2 * MOST_BYTES}))"""

    assert run_short_of_room(sys.executable, "-c", script, "SIG_DFL").returncode < 0
    assert len(os.listdir(tmp_path)) == 2
    assert "File too large" in run_short_of_room(sys.executable, "-c", script, "SIG_IGN").stderr
    assert out.read_text() == "old" and os.listdir(tmp_path) == ["out"]


def test_compiling_needs_neither_its_cache_nor_its_temporary_folder(monkeypatch):
    monkeypatch.setenv("BALUN_CACHE_DIR", "/proc/self/fd")
    monkeypatch.setenv("TMPDIR", "/proc/self/fd")
    assert np.array_equal(mishaps.times(5)(mishaps.X), 5 * mishaps.X)
