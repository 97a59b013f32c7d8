"""The shapes of plans: what fuses into how many kernels. Nothing here is timed."""

import importlib.util
import re
from collections import defaultdict
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import balun
from test_kinds_common import BF16, C64, F16, F32, assert_within, eps, name, run, wide
from test_kinds_sums import TILED_PRODUCTS, dense_layer

WORKLOADS = Path(__file__).parents[2] / "bench" / "workloads.py"
H100 = "cuda:sm_90"

receivers = pytest.mark.parametrize(("antennas", "prbs"), [(4, 273), (2, 273), (8, 273), (4, 106)])


@pytest.fixture(params=["cpu", H100])
def target(request):
    if request.param == H100:
        request.getfixturevalue("nvrtc")
    return request.param


def pusch(antennas, prbs):
    """The benchmark's receiver and its input, from a private copy of the module."""
    spec = importlib.util.spec_from_file_location("workloads", WORKLOADS)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    module.N_PRB, module.N_SC = prbs, 12 * prbs
    module.GOLD_X1, module.GOLD_MASK = module.gold_tables(module.N_SC)
    return module.pusch_inner(antennas, 1, module.threshold_filter)


def kernels(target, fn, dtype, *shapes):
    examples = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]
    return balun.compile(fn, *examples, device=target).kernels


def assert_at_most(count, plan):
    assert 0 < len(plan) <= count, "\n".join(kernel.explanation for kernel in plan)


@receivers
def test_receiver_is_at_most_four_kernels(nvrtc, antennas, prbs):
    receive, args = pusch(antennas, prbs)
    assert_at_most(4, balun.compile(receive, *args, device=H100).kernels)


@receivers
def test_receiver_is_right(device, antennas, prbs):
    receive, args = pusch(antennas, prbs)
    want = wide(jax.jit(receive)(*args))

    # Soft bits are float16, and differences of terms as large as the largest of their symbol.
    bound = 2 * eps(F16) * np.abs(want).max((-2, -1), keepdims=True)
    assert_within(run(device, receive, *args), want, bound)


def chain(x):
    return jnp.where(x > 0, jnp.tanh(2 * x + 1), jnp.exp(x) - x[:, :1]).astype(F16)


def windowed_power(x):
    spectrum = jnp.fft.fft(x * np.hanning(x.shape[-1]).astype(F32))
    return spectrum.real**2 + spectrum.imag**2


def one_pole(x):
    return lax.scan(lambda y, x: (0.9 * y + x, y), jnp.zeros_like(x[0]), 2 * x)[1]


@pytest.mark.parametrize(
    ("fn", "dtype", "shape"),
    [
        (chain, F32, (1000, 1001)),
        (windowed_power, C64, (512, 1024)),
        (windowed_power, F32, (300, 1200)),
        (jax.nn.softmax, F32, (512, 1000)),
        (one_pole, F32, (1000, 256)),
    ],
    ids=name,
)
def test_is_one_kernel(target, fn, dtype, shape):
    assert_at_most(1, kernels(target, fn, dtype, shape))


def uses_tensor_cores(plan):
    lines = [line for kernel in plan for line in kernel.source.splitlines()]
    return any("multiply_tiles(" in line and "#define" not in line for line in lines)


@pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=name)
def test_only_half_precision_products_use_tensor_cores(nvrtc, dtype):
    plan = kernels(H100, jnp.matmul, dtype, (512, 256), (256, 512))
    assert uses_tensor_cores(plan) == (dtype != F32)


@pytest.mark.parametrize("case", TILED_PRODUCTS, ids=lambda case: case[0])
def test_awkward_product_and_epilogue_are_one_kernel_on_tensor_cores(nvrtc, case):
    layer, args = dense_layer(*case)
    plan = balun.compile(layer, *args, device=H100).kernels

    assert_at_most(1, plan)
    assert uses_tensor_cores(plan)


def test_kernels_that_decide_by_one_sum_add_it_up_alike(nvrtc):
    """On a GPU, two kernels of this eigh each compute the same roots."""
    engine = balun.compile(jnp.linalg.eigh, np.zeros((8, 50, 50), np.float32), device=H100)
    orders = defaultdict(list)
    for kernel in engine.kernels:
        found = re.findall(r"compute .* of array (\d+),.*\n.*\n.*; (sums.*)", kernel.explanation)
        for array, order in dict(found).items():
            orders[array].append(order)

    repeated = [each for each in orders.values() if len(each) > 1]
    assert repeated
    assert all(len(set(each)) == 1 for each in repeated)
