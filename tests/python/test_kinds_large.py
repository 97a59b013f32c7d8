"""The largest sizes promised. These take minutes, and run only with `pytest -m large`."""

import pytest

import test_kinds_fft as fft
import test_kinds_linalg as linalg
from test_kinds_common import C64, F32, name

pytestmark = pytest.mark.large


@pytest.mark.parametrize(
    ("dtype", "n", "f"),
    [(C64, 2**24, "fft"), (F32, 2**24, "rfft"), (C64, 1_000_003, "ifft")],
    ids=name,
)
def test_fft(device, dtype, n, f):
    fft.check(device, dtype, (n,), (f, {}))


@pytest.mark.parametrize(
    "check",
    [linalg.check_cholesky, linalg.check_solve, linalg.check_qr, linalg.check_eigh],
    ids=name,
)
@pytest.mark.parametrize(("dtype", "n"), [(C64, 512), (F32, 2048)], ids=name)
def test_matrix(device, check, dtype, n):
    check(device, dtype, (), n)
