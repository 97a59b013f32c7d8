"""The examples that go from JAX to C, by the commands in their docstrings, against float64."""

import re
import runpy
import shutil
import subprocess

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from conftest import ROOT


@pytest.fixture
def deploy(installed, tmp_path, monkeypatch):
    """Runs an example's script and then its second command, and gives the numbers of each line."""

    def run(name):
        monkeypatch.chdir(shutil.copytree(ROOT / "examples" / name, tmp_path / name))
        names = runpy.run_path(f"{name}.py", run_name="__main__")
        _, command = re.findall(r"^    (.*)", names["__doc__"], re.M)
        build, program = command.rsplit("&&", 1)
        subprocess.run(build, shell=True, check=True)
        lines = subprocess.check_output(program, shell=True, text=True).splitlines()
        return [[float(number) for number in re.findall(r"-?[\d.]+", line)] for line in lines]

    return run


def test_lora_as_a_saved_engine(deploy):
    (start, snr_db), symbols = deploy("lora")
    sent = np.arange(43) * 11
    assert start == 7321 + 10.25 * 512
    assert symbols == list(sent ^ sent >> 1)

    chips = np.arange(512)
    payload = np.fromfile("capture.cf32", np.complex64)[int(start) :][: 43 * 512].reshape(43, 512)
    power = np.abs(np.fft.fft(payload * np.exp(-1j * np.pi * (chips**2 / 512 - chips)))) ** 2
    snr = power.max(1).mean() * np.log(2) / np.median(power) / 512
    assert snr_db == pytest.approx(10 * np.log10(snr), abs=1e-3)


def yin(x):
    difference = ((sliding_window_view(x, 1103)[:735] - x[:1103]) ** 2).sum(1)
    normal = np.append(1, difference[1:] * np.arange(1, 735) / np.cumsum(difference[1:]))
    for lag in range(20, 734):
        if normal[lag] < 0.15 and normal[lag] <= normal[lag + 1]:
            a, b, _ = np.polyfit([-1, 0, 1], normal[lag - 1 : lag + 2], 2)
            return 44100 / (lag - b / (2 * a)), 1 - normal[lag]
    return 0, 1 - normal.min()


def test_pitch_as_a_stream(deploy):
    results = np.array(deploy("pitch"))
    assert results.shape == (200, 2)

    # The first frames start with the history's zeros.
    x = np.fromfile("voice.rf32", np.float32).astype(float)
    frames = sliding_window_view(x, 1838)[5 * 441 - 1838 :: 441][:60]
    pitch_hz, confidence = np.transpose([yin(frame) for frame in frames])
    assert_allclose(results[8:64, 0], np.median(sliding_window_view(pitch_hz, 5), 1), rtol=1e-5)
    assert_allclose(results[4:64, 1], confidence, atol=1e-5)


@pytest.mark.large
def test_ecg_as_an_exported_project(deploy):
    (bpm,), oddest, histogram = deploy("ecg")

    x = np.fromfile("record.ri16", np.int16) / 200
    x -= scipy.ndimage.median_filter(x, 73, mode="mirror")
    taps = scipy.signal.firwin(61, [5, 15], pass_zero=False, fs=360)
    energy = np.convolve(np.gradient(np.convolve(x, taps, "same")) ** 2, np.ones(55), "same")
    beats, _ = scipy.signal.find_peaks(energy, 0.3 * np.percentile(energy, 98), distance=73)
    shapes = x[beats[:, None] + np.arange(-36, 65)]
    distance = np.linalg.norm(shapes - np.median(shapes, 0), axis=1)

    intervals_s = np.diff(beats) / 360
    assert bpm == pytest.approx(60 / np.median(intervals_s), abs=1e-3)
    assert histogram == list(np.histogram(intervals_s, 17, (0.301, 2.001))[0])
    assert oddest == list(beats[np.argsort(-distance)[:3]])
