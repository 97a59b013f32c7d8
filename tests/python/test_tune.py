"""The tuner, from Python and the command. No test depends on which plan the clock favours."""

import io
import json
import os
import pty
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import balun

X = np.random.default_rng(0).standard_normal((32, 64)).astype(np.float32)
NO_TIME = 1e-9  # the default plan alone is timed


@pytest.fixture(autouse=True)
def in_empty_folder_with_new_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BALUN_CACHE_DIR", str(tmp_path / "cache"))


def power(x):
    return jnp.abs(jnp.fft.fft(x)) ** 2


def halve_until_small(x):
    return jax.lax.while_loop(lambda y: y > 1, lambda y: y / 2, x)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_tuned_engine_is_right_and_is_what_later_compiles_get(device, capfd):
    assert balun.compile(power, X, device=device).tuning is None
    engine = balun.compile(power, X, device=device, tune=True)
    assert_allclose(engine(X), np.abs(np.fft.fft(X)) ** 2, rtol=1e-4, atol=1e-3)
    assert engine.tuning.plans > 1
    assert engine.tuning.rejected == 0
    assert engine.tuning.speedup >= 1
    assert "tuning" not in capfd.readouterr().err

    assert balun.compile(power, X, device=device).tuning == engine.tuning
    assert balun.compile(power, X, device=device, tune=True).tuning == engine.tuning


def test_jit_tunes_on_nested_named_and_static_arguments(device):
    @balun.jit(device=device, tune=NO_TIME, static_argnums=0)
    def scale(n, pair, *, gain):
        return {"y": pair[0][:n] * pair[1] * gain}

    assert_allclose(scale(2, (jnp.asarray(X), 3), gain=0.5)["y"], X[:2] * 1.5, rtol=1e-6)
    assert scale.engines[0].tuning.strategy == "default"


def test_a_loop_on_a_condition_needs_examples_and_a_counted_one_does_not(device):
    scalar = jax.ShapeDtypeStruct((), np.float32)
    with pytest.raises(balun.Error, match="without an example of every input"):
        balun.compile(halve_until_small, scalar, device=device, tune=True)
    assert float(balun.compile(halve_until_small, 9.0, device=device, tune=NO_TIME)(12.0)) == 0.75

    def counted(x):
        return jax.lax.fori_loop(0, 100, lambda i, y: jnp.cos(y), x)

    assert balun.compile(counted, scalar, device=device, tune=NO_TIME).tuning


def test_plans_that_do_not_compile_are_skipped(tmp_path, monkeypatch):
    compiler = tmp_path / "cc-once"
    compiler.write_text('#!/bin/sh\ntest ! -e broken && exec cc "$@"\n')
    compiler.chmod(0o700)
    monkeypatch.setenv("BALUN_CC", str(compiler))

    class BreaksTheCompiler(Terminal):
        def write(self, line):
            if "timing" in line:
                (tmp_path / "broken").touch()

    monkeypatch.setattr(sys, "stderr", BreaksTheCompiler())
    tuning = balun.compile(power, X, device="cpu", tune=True).tuning
    assert (tuning.plans, tuning.strategy) == (1, "default")
    assert tuning.rejected > 0


def test_ctrl_c_stops_it_and_clears_the_line(device, monkeypatch):
    class Impatient(Terminal):
        def flush(self):
            if self.getvalue().endswith("timing\033[K"):
                signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(sys, "stderr", Impatient())
    with pytest.raises(KeyboardInterrupt):
        balun.compile(power, X, device=device, tune=True)
    shown = sys.stderr.getvalue()
    assert shown.startswith("\rtuning: ")
    assert shown.endswith("\r\033[K")
    assert "\n" not in shown
    assert balun.compile(power, X, device=device).tuning is None


def cli(line, **options):
    return subprocess.run(["balun", *line.split()], capture_output=True, **options)


def test_the_command_tunes_on_its_input_files(device):
    balun.compile(halve_until_small, 1.0, device=device).save("loop.balun")
    assert b"without an example" in cli(f"compile loop.balun --tune -d {device}").stderr

    piped = io.BytesIO()
    np.save(piped, np.float32(12))
    done = cli(f"run loop.balun /dev/stdin -o y.npy --tune -d {device}", input=piped.getvalue())
    assert (done.returncode, done.stderr) == (0, b"")
    assert np.load("y.npy") == 0.75

    done = cli(f"compile loop.balun y.npy -o tuned.balun --tune --json -d {device}")
    tuned = balun.load("tuned.balun", device)
    assert json.loads(done.stdout)["tuning"]["plans"] == tuned.tuning.plans
    assert float(tuned(x=12.0)) == 0.75
    for command in "explain", "bench --seconds 0.01":
        assert b"  tuned   " in cli(f"{command} loop.balun --tune -d {device}").stdout
    assert cli("compile loop.balun --tune=soon").returncode == 2


def test_the_command_shows_progress_on_a_terminal_and_stops_on_ctrl_c(device):
    balun.compile(power, X, device=device).save("power.balun")
    screen, terminal = pty.openpty()
    words = f"balun compile power.balun -o tuned.balun --tune -d {device}".split()
    with subprocess.Popen(words, stderr=terminal) as process:
        assert os.read(screen, 100).startswith(b"\rtuning: ")
        process.send_signal(signal.SIGINT)
    os.close(screen)
    os.close(terminal)

    assert process.returncode == -signal.SIGINT
    assert not os.path.exists("tuned.balun")
