"""Sharing GPU memory and streams with PyTorch, CuPy and JAX. Collected only where there is a GPU.

A race is forced by first queueing a long delay on the stream that has to be waited for.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import balun
from test_engine import OnlyDLPack

N = 1 << 16
RAMP = np.arange(N, dtype=np.float32)
DELAY_CYCLES = 50_000_000


class Torch:
    def __init__(self):
        self.torch = pytest.importorskip("torch")
        self.from_dlpack = self.torch.from_dlpack

    def array(self, x):
        return self.torch.tensor(x, device="cuda")

    def side_stream(self):
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    def default_stream(self):
        return self.torch.cuda.stream(self.torch.cuda.default_stream())

    def delay(self):
        self.torch.cuda._sleep(DELAY_CYCLES)

    def to_numpy(self, x):
        return x.cpu().numpy()


class CuPy:
    SPIN = """extern "C" __global__ void spin(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""

    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.array, self.from_dlpack = self.cupy.array, self.cupy.from_dlpack
        self.spin = self.cupy.RawKernel(self.SPIN, "spin")

    def side_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def default_stream(self):
        return self.cupy.cuda.Stream.null

    def delay(self):
        self.spin((1,), (1,), (np.int64(DELAY_CYCLES),))

    def to_numpy(self, x):
        return x.get()


@pytest.fixture(scope="module", params=[Torch, CuPy])
def library(request):
    return request.param()


@pytest.fixture(params=["default_stream", "side_stream"])
def stream(request, library):
    with getattr(library, request.param)():
        yield


@pytest.fixture(scope="module")
def double():
    return balun.compile(lambda x: 2 * x, RAMP, device="cuda")


@pytest.fixture(scope="module")
def gate():
    """Zero times its second argument, so that a delay there holds back the whole run."""
    return balun.compile(lambda x, held: x + 0 * held, RAMP, RAMP, device="cuda")


# Each race is run more than once, since first uses load code and allocate, which synchronizes.


def test_waits_for_the_producer(library, stream, double):
    x = library.array(RAMP)
    for step in range(1, 4):
        library.delay()
        x += 1
        y = double(x)
        assert step == 1 or not y.is_ready()
        assert_array_equal(y, 2 * (RAMP + step))


def test_an_unknown_producer_is_waited_for_and_safe_to_overwrite(library, stream, double):
    x = library.array(RAMP)
    for step in range(1, 4):
        library.delay()
        x += 1
        y = double(OnlyDLPack(x))
        assert y.is_ready()
        assert_array_equal(y, 2 * (RAMP + step))


def test_the_producer_waits_before_overwriting(library, stream, double, gate):
    x, other = library.array(RAMP), library.array(RAMP)
    library.to_numpy(other)
    elsewhere = library.side_stream()
    for step in range(3):
        with elsewhere:
            library.delay()
            held = double(other)
        y = gate(x, held)
        x += 1
        assert_array_equal(y, RAMP + step)


def test_the_consumer_waits_for_the_run(library, stream, double):
    elsewhere = library.side_stream()
    for step in range(3):
        with elsewhere:
            x = library.array(RAMP + step)
            library.delay()
            y = double(x)
        assert_array_equal(library.to_numpy(library.from_dlpack(y) + 0), 2 * (RAMP + step))


def test_memory_is_not_reused_under_a_consumer_s_queued_work(library, stream, double):
    ramp, zeros = double(RAMP / 2), double(0 * RAMP)
    for _ in range(40):
        y = library.from_dlpack(double(ramp))
        library.delay()
        copy = y + 0
        del y
        double(zeros).block_until_ready()
        assert_array_equal(library.to_numpy(copy), 2 * RAMP)


def test_any_layout_on_any_engine(library, device):
    x = RAMP[:12].reshape(3, 4)
    negate = balun.compile(lambda x: -x, library.array(x), device=device)
    transposed, misaligned = library.array(x.T.copy()).T, library.array(RAMP - 1)[1:13]
    for layout in (transposed, misaligned.reshape(3, 4), library.array(x.astype(np.float64))):
        assert_array_equal(negate(layout), -x)
    with pytest.raises(balun.Error, match=r"argument 'x': expected .* got float32\[4,3\]"):
        negate(transposed.T)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_pytorch_s_lazy_and_special_tensors(device, place):
    torch = pytest.importorskip("torch")
    reverse = balun.jit(lambda x: x[::-1], device=device)
    for x in (
        torch.tensor([1j, 2], device=place).conj(),
        torch.tensor([1j, 2], device=place).conj().imag,
        torch.tensor([1.0, 2.0], device=place, requires_grad=True),
        torch.tensor([1.0, 2.0], device=place, dtype=torch.bfloat16),
        torch.tensor([True, False], device=place),
    ):
        assert torch.equal(torch.from_dlpack(reverse(x)).to(place), x.flip(0))


def test_waits_for_jax(double):
    @jax.jit
    def slowly_add(x, count):
        return jax.lax.fori_loop(0, count, lambda _, x: jnp.roll(x, N // 2) + 1, x)

    for count in (200, 400, 600):
        y = double(slowly_add(RAMP, count))
        assert_array_equal(jnp.from_dlpack(y), 2 * (RAMP + count))
