"""The files in tests/saved, which earlier releases wrote, against NumPy and SciPy."""

import lzma
import platform

import numpy as np
import pytest
import scipy.signal
import scipy.special
from numpy.testing import assert_allclose

import balun
from balun import nr
from conftest import DEVICES, ROOT

FOLDER = ROOT / "tests/saved/version1"
X = np.float32([0.3, -1.2, 0.9, 0.45, -0.65, 1.1, -0.05, 0.7])
INDICES = np.int32([3, 6, 0, 7, 4, 4, 1, 2])

# The files have code for the first. Any other device compiles their graphs.
AS_SAVED = ["cpu:x86-64-v2"] if platform.machine() == "x86_64" else []
everywhere = pytest.mark.parametrize("where", [*AS_SAVED, *DEVICES])


def floats(x, z):
    p = abs(x) + 0.5
    rows = [x + p, x - p, x / p, np.fmod(x, p), p**x, np.arctan2(x, p)]
    rows += [np.minimum(x, 0.25), np.maximum(x, 0.25), np.where(x < 0, -x, 2 * x)]
    rows += [np.floor(3 * x), np.ceil(3 * x), np.rint(3 * x), np.trunc(3 * x + np.sign(x) / 2)]
    rows += [np.sqrt(p), p**-0.5, np.cbrt(x), np.exp(x), np.expm1(x), np.log(p), np.log1p(p)]
    rows += [np.sin(x), np.cos(x), np.tan(x), np.tanh(x)]
    rows += [scipy.special.erf(x), scipy.special.erfc(x)]
    return [*rows, abs(z), (z * np.conj(z + 1)).imag, x.astype(np.float16)]


def integers(i):
    rows = [i * 7 // 3, i & 5 | 8, i ^ 3, ~i, i << 2, -i >> 1, ~i.astype(np.uint32) >> 28]
    rows += [[int(n).bit_count() for n in i], [32 - int(n).bit_length() for n in i]]
    return [*rows, (i == 3) + 2 * (i != 4) + 4 * (i <= 2), X.view(np.int32)]


def factors(x):
    a = x[:4].reshape(2, 2) + 3 * np.eye(2)
    values = np.diag(np.linalg.eigvalsh(a @ a.T))
    return [np.linalg.cholesky(a @ a.T), np.linalg.inv(a), a, abs(np.linalg.qr(a)[1]), values]


@everywhere
def test_engine(where):
    x, i = X.astype(float), INDICES
    z = x + 1j * x[::-1]
    transposed, picked = x.reshape(2, 4).T.ravel(), x[[5, 0, 6, 6, 1]] * np.arange(5)
    wanted = {
        "floats": floats(x, z),
        "moved": np.r_[x[i], 0, transposed, 0, 0, picked, x[i[1] :][:2]],
        "sums": np.r_[np.cumsum(x), np.convolve(x, [1, -2, 0.5], "valid"), x.max(), x.argmin()],
        "spectrum": np.r_[np.fft.fft(z), np.fft.rfft(x)],
        "factors": factors(x),
        "scanned": scipy.signal.lfilter([1], [1, -0.5], x),
        "doubled": 128 * (x[0] + 0.5),
        "custom": x * x + 1,
    }

    got = balun.load(FOLDER / "engine.balun", where)(X, INDICES)
    assert np.array_equal(got.pop("integers"), integers(i))
    assert got.keys() == wanted.keys()
    for name, value in wanted.items():
        assert_allclose(got[name], value, rtol=1e-5, atol=1e-5, err_msg=name)  # float32's rounding


@everywhere
def test_pipeline(where):
    pipeline = balun.Pipeline.load(FOLDER / "pipeline.balun", where)
    pipeline.bind("peak", np.max)
    mean = np.arange(8.0)
    with pipeline.runner() as runner:
        for x in (X, -2 * X):
            mean = 0.75 * mean + 0.25 * x
            got = runner(x=x)
            assert_allclose([*got["mean"], got["level"]], [*mean, mean.max()], atol=1e-6)


@everywhere
def test_stream(where):
    stream, x = balun.load_stream(FOLDER / "stream.balun", where), np.tile(X, 20)
    wanted = scipy.signal.lfilter([1, 2, 3], 1, x - 0.5 * np.r_[1, x[:-1]])[::2]
    assert_allclose(np.r_[stream.push(x[:3]), stream.push(x[3:])], wanted, atol=1e-5)


@pytest.mark.parametrize(
    "where", [*AS_SAVED, *(pytest.param(name, marks=pytest.mark.large) for name in DEVICES)]
)
def test_nr_receiver(where, tmp_path):
    path = tmp_path / "receiver.balun"
    path.write_bytes(lzma.decompress((FOLDER / "nr_receiver.balun.xz").read_bytes()))
    receiver, grid = nr.Receiver.load(path, where), np.load(FOLDER / "nr_grid.npy")
    ue = nr.Pusch(n_size_bwp=4, n_rnti=77, tb={"mcs_index": 14}, harq={"process": 0})

    noise = np.random.default_rng(0).normal(0, 0.03, (2, *grid.shape))
    (block,) = receiver([ue], (0.8j * grid + noise[0] + 1j * noise[1]).astype(np.complex64))
    assert block.crc_ok and bytes(block.payload) == bytes(range(169))
    assert abs(block.sinr_db - 10 * np.log10(0.8**2 / (2 * 0.03**2))) < 3
