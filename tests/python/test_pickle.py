"""Engines through pickle and copy."""

import copy
import dataclasses
import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import balun

X = np.arange(12, dtype=np.float32)

DOUBLE = """func.func @main(%x: tensor<12xf32>) -> tensor<12xf32> {
  %y = stablehlo.add %x, %x : tensor<12xf32>
  return %y : tensor<12xf32>
}"""


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Signal:
    samples: object
    gain: object


def amplify(signal):
    return Signal(signal.samples * signal.gain, signal.gain + 1)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_keeps_the_classes_and_outlives_the_original(device, clone):
    signal = Signal(X, np.float32(3))
    engine = clone(balun.compile(amplify, signal, device=device))
    result = engine(signal=signal)
    assert engine.device.name == device
    assert type(result) is Signal
    assert_array_equal(result.samples, 3 * X)


def test_another_process_needs_no_compiler(device, monkeypatch):
    data = pickle.dumps((balun.compile(DOUBLE, device=device), X))
    monkeypatch.setenv("BALUN_CC", "no-such-compiler")
    monkeypatch.setenv("BALUN_CACHE_DIR", "/dev/null/none")
    script = "import pickle, sys; f, x = pickle.load(sys.stdin.buffer); print(f(x).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", script], input=data, text=False)
    assert printed.decode().strip() == str((2 * X).tolist())


def test_damage_is_found():
    data = pickle.dumps(balun.compile(DOUBLE, device="cpu"))
    with pytest.raises(balun.Error, match="checksum is wrong"):
        pickle.loads(data.replace(b"balun_kernel_0", b"balun_kernel_1"))
