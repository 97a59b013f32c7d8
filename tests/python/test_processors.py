"""A sample on the other processors: AVX2 directly, and 64-bit Arm as an export under QEMU.
`make test-avx2` and `make test-aarch64` run the rest."""

import platform
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import balun
from conftest import ROOT, missing
from test_kinds_common import C64, F16, F32, noise

if platform.machine() != "x86_64":
    pytest.skip("these start from x86-64", allow_module_level=True)


def least_of_pairs(k, n, low, high):
    with k.parallel(low.size) as i:
        a, b = k.pair("of", n[0, i], n[1, i]), k.pair("of", n[2, i], n[3, i])
        least = k.pair("scale", k.pair("least", a, b), -0.75)
        low[i], high[i] = k.pair("low", least), k.pair("high", least)


@balun.custom_op(kernel=least_of_pairs)
def min_sum(n):
    least = -0.75 * jnp.sign(n[:2] * n[2:]) * jnp.minimum(abs(n[:2]), abs(n[2:]))
    return least[0], least[1]


def medley(z, x, n):
    """What each processor has words of its own for. The first half is exact."""
    exact = [x.astype(F16), x.astype(np.int8), x.astype(np.uint32), jnp.argmax(x)]
    exact += [jnp.floor(x), jnp.rint(x), jnp.minimum(x, x[::-1]), x[n[0] % x.size], *min_sum(n)]

    spectrum = jnp.fft.fft(z)
    _, smooth = jax.lax.scan(lambda s, v: (0.9 * s + v,) * 2, spectrum[0], spectrum)
    return exact, [smooth, jnp.sin(z.real) + jnp.sqrt(jnp.exp(z.imag)), z @ z.T.conj()]


EDGES = [np.nan, np.inf, -np.inf, -0.0, 0.5, 1.5, -2.5, 1e-7, 65520, 3e9, 5e9]
ARGUMENTS = (
    noise((7, 60), C64),
    np.concatenate([200 * noise(26), EDGES], dtype=F32),
    4 * np.random.default_rng(0).integers(-100, 100, (4, 37), np.int32),
)


def check(results):
    exact, close = jax.jit(medley)(*ARGUMENTS)
    for got, wanted in zip(results[: len(exact)], exact, strict=True):
        assert_array_equal(got, wanted)
    for got, wanted in zip(results[len(exact) :], close, strict=True):
        assert_allclose(got, wanted, atol=1e-4)  # values of up to 70, in float32


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v2"])
def test_narrower_vectors(target):
    if all(device.target < target for device in balun.devices() if device.name == "cpu"):
        missing(f"this processor is not {target}")
    check(jax.tree.leaves(balun.jit(medley, device=f"cpu:{target}")(*ARGUMENTS)))


def test_arm(tmp_path, monkeypatch):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        missing("there is no cross compiler or no QEMU: run make arm-packages")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BALUN_CC", raising=False)

    balun.compile(medley, *ARGUMENTS, device="cpu:armv8-a").export("rx")
    toolchain = ROOT / "cmake" / "aarch64.cmake"
    subprocess.run(["cmake", "-S", "rx", "-B", "build", "--toolchain", toolchain], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)

    types = jax.tree.leaves(jax.eval_shape(medley, *ARGUMENTS))
    for i, argument in enumerate(ARGUMENTS):
        argument.tofile(f"in{i}")
    files = [f"in{i}" for i in range(len(ARGUMENTS))] + [f"-oout{i}" for i in range(len(types))]
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    subprocess.run([*qemu, "build/rx_engine_run", *files], check=True)

    check([np.fromfile(f"out{i}", t.dtype).reshape(t.shape) for i, t in enumerate(types)])
