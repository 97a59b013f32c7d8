"""`balun run` on saved streams."""

import json
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.io.wavfile
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

from balun import blocks
from test_cli import cli, in_empty_folder  # noqa: F401

TAPS = scipy.signal.firwin(31, 0.2)
PAIRS = np.array([0.5, -0.25, -1, 0.75, 0, 0.125])


def filtered(x):
    return scipy.signal.lfilter(TAPS, 1, x)[::7]


def write_meta(fields, captures=(), encoding="utf-8"):
    meta = {"global": fields, "captures": captures}
    Path("x.sigmf-meta").write_text(json.dumps(meta), encoding)


def test_real_recordings_match_scipy(device, data):
    os.symlink(data / "recordings", "r")
    blocks.fir(TAPS, 7).save("complex")
    blocks.fir(TAPS, 7, real=True).save("real")

    adsb = (np.fromfile("r/adsb_modes1_2Msps.cu8", np.uint8) / 128 - 1).view(complex)
    logo = (np.fromfile("r/sigmf_logo.sigmf-data", "<i2") / 32768).view(complex)
    scipy.io.wavfile.write("iq.wav", 48000, logo.view(float).reshape(-1, 2).astype(np.float32))
    for line, x in [
        ("complex r/adsb_modes1_2Msps.cu8", adsb),
        ("complex r/sigmf_logo.sigmf-meta", logo),
        ("complex r/sigmf_logo.sigmf-data", logo),
        ("complex iq.wav", logo),
        ("real r/ao73.wav", scipy.io.wavfile.read("r/ao73.wav")[1] / 32768),
    ]:
        report = json.loads(cli(f"run {line} -o y.npy -d {device} --json"))
        assert (report["samples_in"], report["samples_out"]) == (len(x), len(filtered(x)))
        assert_allclose(np.load("y.npy"), filtered(x), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("cf32", PAIRS.astype("<f4")),
        ("CI16", (PAIRS * 2**15).astype("<i2")),
        ("ci8", (PAIRS * 128).astype("i1")),
        ("cu8", (PAIRS * 128 + 128).astype("u1")),
        ("cf64_be", PAIRS.astype(">f8")),
        ("cu16_be", (PAIRS * 2**15 + 2**15).astype(">u2")),
        ("ci32_le", (PAIRS * 2**31).astype("<i4")),
    ],
)
def test_each_encoding_by_name_by_option_and_in_sigmf(name, stored):
    blocks.delay(0).save("copy")
    stored.tofile(f"x.{name}")
    Path("other.bin").write_bytes(b"abc" + stored.tobytes() + b"a trailer of 21 bytes")
    fields = {"core:datatype": name, "core:dataset": "other.bin", "core:trailing_bytes": 21}
    write_meta(fields, [{"core:sample_start": 0, "core:header_bytes": 3}], "utf-8-sig")

    for source in (f"x.{name}", f"- --format {name}", "x.sigmf-meta"):
        cli(f"run copy {source} -o y", stdin=stored.tobytes())
        assert_array_equal(np.fromfile("y", np.float32), PAIRS)


def test_ctrl_c_keeps_all_that_a_live_pipe_has_given():
    blocks.delay(0).save("copy")
    command = ["balun", "run", "copy", "-", "--format", "cf32", "-o", "y.npy"]
    samples = PAIRS.astype("<f4").tobytes()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        for piece, count in ((samples[:11], 1), (samples[11:], 3)):
            os.write(process.stdin.fileno(), piece)
            while not os.path.exists("y.npy") or os.path.getsize("y.npy") < 512 + 8 * count:
                assert process.poll() is None
                time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
        assert process.stderr.read() == b"3 samples in, 3 out, 0 overruns\n"
    assert_array_equal(np.load("y.npy").view(np.float32), PAIRS)


def test_a_full_pipe_is_counted_and_loses_nothing():
    blocks.delay(0).save("copy")
    samples = np.arange(16384, dtype="<f4").tobytes() * 64
    Path("x").write_bytes(samples)
    line = "cat x | balun run copy - --format cf32 -o - | (head -c 8 >y; sleep 0.5; cat >>y)"
    done = subprocess.run(line, shell=True, capture_output=True, check=True)
    assert int(done.stderr.split()[-2]) > 0
    assert Path("y").read_bytes() == samples


def test_half_a_sample_at_the_end_is_reported():
    blocks.delay(0).save("copy")
    Path("x.cu8").write_bytes(b"abc")
    for source in ("x.cu8", "- --format cu8"):
        command = f"balun run copy {source} -o y".split()
        done = subprocess.run(command, input=b"abc", capture_output=True, check=True)
        assert b"middle of a sample" in done.stderr
        assert b"1 samples in" in done.stderr


def test_a_terminal_gets_a_progress_bar():
    blocks.delay(0).save("copy")
    np.zeros(100, np.complex64).tofile("x.cf32")
    ours, theirs = pty.openpty()
    subprocess.run(["balun", "run", "copy", "x.cf32", "-o", "y"], stderr=theirs, check=True)
    assert b"###] 100%" in os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)


def test_mistakes_are_named_and_touch_no_file():
    blocks.delay(0, real=True).save("real")
    for name in ("y", "x.cu8", "x.bin", "x.sigmf-data"):
        Path(name).write_bytes(b"kept")

    write_meta({"core:datatype": "ru8"})
    for line, words in [
        ("x.cu8 -o y", "1 complex channel, but each sample of the stream is float32"),
        ("x.bin -o y", "Raw samples need --format"),
        (". --format ru8 -o y", "is a folder"),
        ("- -o y", "standard input needs --format"),
        ("- --format ru8 -o y", "standard input has no samples"),
        ("x.bin --format cs12 -o y", "unknown --format 'cs12'"),
        ("x.sigmf-meta -o x.sigmf-data", "would overwrite the recording"),
        ("x.sigmf-meta -o y.wav", "writes .npy or raw"),
        ("x.sigmf-meta -o /dev/full", "No space left"),
        ("-o y", "one INPUT"),
    ]:
        assert words in cli(f"run real {line}", status=1, stdin=b"")
    assert "only `balun run`" in cli("export real -o folder", status=1)

    for fields, captures, words in [
        ({}, [], "core:datatype"),
        ({"core:datatype": "ru8", "core:num_channels": 0}, [], "0 channels"),
        ({"core:datatype": "ru8", "core:trailing_bytes": 9}, [], "shorter than"),
        ({"core:datatype": "ru8", "core:dataset": "../x"}, [], "without a folder"),
        ({"core:datatype": "ru8"}, [{}, {"core:header_bytes": 1}], "before the first sample"),
    ]:
        write_meta(fields, captures)
        assert words in cli("run real x.sigmf-meta -o y", status=1)
    assert Path("y").read_bytes() == Path("x.sigmf-data").read_bytes() == b"kept"


def test_a_wav_that_is_cut_short_says_so_and_gives_what_it_has():
    blocks.delay(0, real=True).save("real")
    x = np.arange(1000, dtype=np.int16)
    scipy.io.wavfile.write("x.wav", 8000, x)
    command = ["balun", "run", "real", "x.wav", "-o", "y.npy"]
    assert "cut short" not in subprocess.run(command, capture_output=True, text=True).stderr

    os.truncate("x.wav", os.path.getsize("x.wav") - 10)
    assert "cut short" in subprocess.run(command, capture_output=True, text=True).stderr
    assert_array_equal(np.load("y.npy"), x[:-5] / 32768)


def test_a_stream_is_timed_and_explained():
    stream = blocks.fir(TAPS, 7)
    stream.save("stream")
    assert json.loads(cli("bench stream --seconds 0.01 --json"))["samples_per_s"] > 0
    explained = json.loads(cli("explain stream --json"))["kernels"]
    assert [kernel["source"] for kernel in explained] == [
        kernel.source for kernel in stream.engines[0].kernels
    ]
