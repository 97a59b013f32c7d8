"""PyTorch modules, compiled through torchax, against PyTorch itself."""

import itertools
import sys

import numpy as np
import pytest

import balun
from conftest import optional

torch = optional("torch")
optional("torchax")
nn, functional = torch.nn, torch.nn.functional

# PyTorch's export trips over its own deprecations, and over how its LSTM keeps weights.
pytestmark = pytest.mark.filterwarnings("ignore:.*(LeafSpec|_flat_weights)")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Function(nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, *args):
        return self.fn(*args)


def check(device, module, *args):
    """Compiles on zeros, so that nothing of the examples' values can stay in the engine."""
    engine = balun.compile(module, *map(torch.zeros_like, args), device=device)
    got = engine(*args)
    with torch.no_grad():
        torch.testing.assert_close(got, module(*args), rtol=1e-4, atol=2e-5, check_device=False)
    return engine


def classifier():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, stride=2, groups=4),
        nn.GELU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(0.5),
        nn.Linear(8, 5),
        nn.LogSoftmax(-1),
    )


class Denoiser(nn.Module):
    """A learned mask between an STFT and its inverse."""

    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(64))
        self.mask = nn.Conv1d(33, 33, 3, padding=1)

    def forward(self, audio):
        spectrum = torch.stft(audio, 64, 16, window=self.window, return_complex=True)
        masked = spectrum * self.mask(spectrum.abs().log1p()).sigmoid()
        clean = torch.istft(masked, 64, 16, window=self.window, length=audio.shape[-1])
        return {"spectrum": masked, "audio": clean}


def test_convolutional_network(device):
    network = classifier()
    network(3 * torch.randn(4, 3, 16, 16) + 1)  # moves the running statistics

    engine = check(device, network.eval(), torch.randn(2, 3, 16, 16))
    assert [port.name for port in engine.inputs] == ["input"]


def test_stft_model(device):
    check(device, Denoiser().eval(), torch.randn(2, 512))


def test_grouped_transposed_convolution(device):
    layer = nn.ConvTranspose2d(4, 6, (5, 2), 2, (1, 0), 1, groups=2, dilation=(1, 2))
    check(device, layer, torch.randn(2, 4, 5, 3))


def test_average_pooling(device):
    def fn(x):
        choices = itertools.product((2, 3), (1, 2, 3), (0, 1), (False, True), (False, True))
        pooled = [functional.avg_pool2d(x, *choice) for choice in choices]
        return pooled, functional.avg_pool3d(x[None], 2, divisor_override=3)

    check(device, Function(fn), torch.randn(2, 4, 5))


def test_lstm_and_its_states(device):
    check(device, nn.LSTM(3, 4), torch.randn(5, 2, 3))


def test_named_results_and_assertions(device):
    def fn(x):
        torch._assert_async(x.isfinite().all())
        return x.sort(1)

    x = torch.randn(3, 5)
    assert torch.equal(check(device, Function(fn), x)(x).indices.cpu(), x.argsort(1))


def test_views_share_memory_and_types_are_pytorchs(device):
    table = torch.randn(6, 4)

    def fn(x, index):
        y = torch.zeros(4, 6)
        y[1:].t()[::2] += x[:3, :3]
        y.view(-1)[5] = 7
        return y, table[index] * torch.hann_window(4), x.argmax(0), index / 2, x.double() / 3

    check(device, Function(fn), torch.randn(4, 6), torch.tensor([5, -2, 0]))


def test_complex_numbers(device):
    def fn(h, y):
        gram = h.mH @ h + torch.eye(3)
        taps = torch.fft.ifft(h.conj())
        odd = [torch.fft.irfft2(h, (3, 5), norm=norm) for norm in ("backward", "ortho", "forward")]
        return torch.linalg.solve(gram, h.mH @ y), torch.view_as_real(taps), taps.angle(), odd

    h, y = (torch.randn(2, 4, n, dtype=torch.complex64) for n in (3, 1))
    check(device, Function(fn), h, y)


def test_weights_are_compiled_in(tmp_path):
    layer, x = nn.Linear(3, 2), torch.randn(4, 3)
    want, engine = layer(x).detach(), balun.compile(layer, x)
    nn.init.zeros_(layer.weight)
    engine.save(tmp_path / "layer.balun")

    torch.testing.assert_close(engine(x), want)
    saved = balun.load(tmp_path / "layer.balun")
    np.testing.assert_allclose(saved(x.numpy()), want, atol=1e-6)


def test_one_example_given_twice_is_two_arguments():
    x, y = torch.randn(2, 3)
    torch.testing.assert_close(balun.compile(Function(torch.sub), x, x)(x, y), x - y)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Dropout(), r"draws random numbers .* call its eval\(\)"),
        (nn.BatchNorm1d(3), r"changes 'running_mean' .* call its eval\(\)"),
        (Function(lambda x: x.add_(1)).eval(), "changes 'args_0' when it runs$"),
        (Function(lambda x: x if x.sum() > 0 else -x), "torch.export cannot trace Function"),
        (Function(lambda x: x[x > 0]), "depends on data"),
        (Function(torch.special.airy_ai), "cannot translate aten.special_airy_ai"),
    ],
    ids=["dropout", "batch_norm", "argument", "branch", "mask", "no_rule"],
)
def test_refusals(module, message):
    with pytest.raises(balun.Error, match=message):
        balun.compile(module, torch.randn(3, 3))


def test_examples_must_be_tensors():
    with pytest.raises(balun.Error, match="examples must be tensors, got ndarray"):
        balun.compile(nn.ReLU(), np.zeros(3))


def test_bounds_are_refused():
    with pytest.raises(balun.Error, match="without bounds"):
        balun.compile(nn.ReLU(), torch.zeros(3), bounds={"n": 4})


def test_jit_points_to_compile():
    with pytest.raises(balun.Error, match=r"balun\.compile"):
        balun.jit(nn.ReLU())


def test_without_torchax(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchax", None)
    with pytest.raises(balun.Error, match="needs torchax: pip install torchax"):
        balun.compile(nn.ReLU(), torch.zeros(3))
