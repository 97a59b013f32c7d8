"""The `balun` command, found on the PATH."""

import json
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.io.wavfile
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import balun

X = (np.arange(24) + 1j * np.arange(24)[::-1]).astype(np.complex64).reshape(2, 3, 4)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cli(line, status=0, stdin=None):
    """Gives what the command prints: its output, or on failure its complaint."""
    done = subprocess.run(["balun", *line.split()], capture_output=True, input=stdin)
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).decode()


def write_program(fn, *args, path="program.mlir"):
    lowered = jax.jit(fn).trace(*args).lower(lowering_platforms=("tpu",))
    with open(path, "w") as file:
        file.write(lowered.as_text(debug_info=True))


def test_spectrogram_of_a_recording_matches_scipy(device, data, tmp_path):
    (tmp_path / "ao73.wav").symlink_to(data / "recordings" / "ao73.wav")
    rate_hz, pcm = scipy.io.wavfile.read("ao73.wav")
    length, hop = 1024, 256
    window = scipy.signal.get_window("hann", length).astype(np.float32)

    def spectrogram(x):
        frames = x[np.arange(0, x.size - length + 1, hop)[:, None] + jnp.arange(length)]
        power = jnp.abs(jnp.fft.rfft(frames * window)) ** 2 / (rate_hz * np.sum(window**2))
        one_sided = np.r_[1, np.full(length // 2 - 1, 2), 1].astype(np.float32)
        return (power * one_sided).T

    write_program(spectrogram, jax.ShapeDtypeStruct(pcm.shape, np.float32))
    cli(f"run program.mlir ao73.wav -o out.npy --device {device}")

    _, _, want = scipy.signal.spectrogram(
        pcm / 32768, rate_hz, "hann", length, length - hop, detrend=False
    )
    # The rounding of a float32 FFT is relative to the strongest bin.
    assert_allclose(np.load("out.npy") ** 0.5, want**0.5, atol=2e-6 * want.max() ** 0.5)


def test_compile_then_run_with_several_inputs_and_outputs(device):
    write_program(lambda x, gain: (x * gain, x.real.sum()), X, np.float32(0))
    np.save("x.npy", X)
    np.save("gain.npy", np.float32(2))
    assert "input   x: complex64[2,3,4]" in cli(f"compile program.mlir -o saved -d {device}")

    report = json.loads(cli(f"run saved x.npy gain.npy -o a.npy -o b.npy --json -d {device}"))
    assert [(out["file"], out["shape"]) for out in report["outputs"]] == [
        ("a.npy", [2, 3, 4]),
        ("b.npy", []),
    ]
    assert_array_equal(np.load("a.npy"), 2 * X, strict=True)
    assert np.load("b.npy") == X.real.sum()
    assert_array_equal(balun.load("saved", device)(X, gain=3)[0], 3 * X)

    assert "expected 2 -o options" in cli("run saved x.npy gain.npy -o a.npy", 1)
    assert "expected 2 input files (x, gain), got 1" in cli("run saved x.npy -o a -o b", 1)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<c8", ">c8", ">i2", "|b1"])
def test_every_form_of_npy(version, order, dtype):
    values = X if "c" in dtype else X.real % 5
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, values.astype(dtype, order=order), version)
    native = values.astype(dtype[1:])
    write_program(lambda x: x[::-1], native)

    cli("run program.mlir x.npy -o y.npy -d cpu")
    assert_array_equal(np.load("y.npy"), native[::-1], strict=True)


@pytest.mark.parametrize("encoding", [np.uint8, np.int16, np.int32, np.float32])
def test_wav_channels_become_an_axis_or_complex_samples(encoding):
    stereo = np.array([[-1, 0.5], [0.25, -0.5], [0, 0.75]], np.float32)
    if encoding == np.float32:
        coded = stereo
    else:
        limits = np.iinfo(encoding)
        coded = ((stereo + 1) / 2 * 2.0**limits.bits + limits.min).astype(encoding)

    iq = stereo.view(np.complex64)[:, 0]
    for samples, want in [(coded[:, 0], stereo[:, 0]), (coded, stereo), (coded, iq)]:
        scipy.io.wavfile.write("SOUND.WAV", 8000, samples)
        write_program(jnp.negative, want)
        cli("run program.mlir SOUND.WAV -o y.npy -d cpu")
        assert_array_equal(np.load("y.npy"), -want, strict=True)


def test_wide_and_raw_samples_become_the_inputs_type():
    iq = np.array([[0.5 - 0.25j, -1], [0.75j, 0.125], [0, 0.5]])
    write_program(jnp.negative, iq)
    np.save("wide.npy", iq)
    iq.astype(np.complex64).tofile("x.cf32")
    (iq.view(float) * 128 + 128).astype(np.uint8).tofile("x.bin")
    for words in "wide.npy", "x.cf32", "x.bin --format cu8":
        cli(f"run program.mlir {words} -o y.npy -d cpu")
        assert_array_equal(np.load("y.npy"), -iq.astype(np.complex64), strict=True)

    for length, words in (8, "got complex64[2,2]"), (99, "middle of a"), (98, "is longer than"):
        np.zeros(length, np.float32).tofile("x.cf32")
        assert words in cli("run program.mlir x.cf32 -o y.npy -d cpu", 1)


def test_an_input_of_int16_gets_the_counts():
    counts = np.array([-32768, -1, 0, 1, 32767], np.int16)
    write_program(jnp.invert, counts)
    counts.tofile("x.ri16")
    scipy.io.wavfile.write("x.wav", 360, counts)
    for name in "x.ri16", "x.wav":
        cli(f"run program.mlir {name} -o y.npy -d cpu")
        assert_array_equal(np.load("y.npy"), ~counts, strict=True)


def test_an_input_may_be_a_pipe(tmp_path):
    x = np.arange(100_000, dtype=np.float32)
    write_program(jnp.negative, x)
    np.save("x.npy", x)
    cli("run program.mlir /dev/stdin -o y.npy -d cpu", stdin=(tmp_path / "x.npy").read_bytes())
    assert_array_equal(np.load("y.npy"), -x)


def test_bad_inputs_are_named_and_leave_the_output_alone(tmp_path):
    write_program(lambda iq: -iq, X)
    np.save("good.npy", X)
    np.save("shape.npy", X[0])
    np.save("type.npy", X.real)
    np.save("text.npy", np.array(["a"]))
    good = (tmp_path / "good.npy").read_bytes()
    (tmp_path / "short.npy").write_bytes(good[:-1])
    (tmp_path / "header.npy").write_bytes(good[:20])
    (tmp_path / "huge.npy").write_bytes(
        good.replace(b"(2, 3, 4), }" + b" " * 18, b"(%d, 9, 4)}" % 10**20)
    )
    (tmp_path / "notes.txt").write_text("not an array\n")
    (tmp_path / "out.npy").write_text("precious")

    complaints = {
        "shape.npy": "expected complex64[2,3,4] for input 'iq', got complex64[3,4]",
        "type.npy": "expected complex64[2,3,4] for input 'iq', got float32[2,3,4]",
        "text.npy": "holds objects, text",
        "short.npy": "its 191 bytes of data are not the size of complex64[2,3,4]",
        "header.npy": "ends inside its .npy header",
        "huge.npy": "its 192 bytes of data are not the size of",
        "notes.txt": "is neither .npy nor readable WAV",
        "absent.npy": "No such file",
    }
    for name, complaint in complaints.items():
        assert f"balun: {name}: {complaint}" in cli(f"run program.mlir {name} -o out.npy -d cpu", 1)
    assert (tmp_path / "out.npy").read_text() == "precious"

    assert "no/out.npy: No such file" in cli("run program.mlir good.npy -o no/out.npy -d cpu", 1)
    assert "would overwrite" in cli("run program.mlir good.npy -o ./good.npy", 2)
    assert not list(tmp_path.glob("*part"))


def test_a_syntax_error_gives_file_line_and_caret(tmp_path):
    (tmp_path / "bad.mlir").write_text("func.func @main() {\n  ?\n}\n")
    complaint = cli("compile bad.mlir", 1)
    assert "bad.mlir:2:3" in complaint
    assert "^" in complaint


def test_devices():
    listed = json.loads(cli("devices --json"))
    assert [balun.Device(**fields) for fields in listed] == balun.devices()
    assert "\ncpu " in cli("devices")
    assert "sm_90" in cli("devices --device cuda:sm_90")


def test_explain_and_bench(device):
    write_program(lambda x: jnp.fft.fft(x * 2), X)
    (kernel,) = json.loads(cli(f"explain program.mlir --json -d {device}"))["kernels"]
    assert "test_cli.py" in kernel["explanation"]
    assert kernel["source"].strip() in cli(f"explain program.mlir -d {device}")
    assert "Source of" not in cli(f"explain program.mlir --no-source -d {device}")

    timing = json.loads(cli(f"bench program.mlir --seconds 0.02 --json -d {device}"))
    assert timing["device_us"] > 0
    assert [timed["name"] for timed in timing["kernels"]] == [kernel["name"]]
    assert "on the device" in cli(f"bench program.mlir --seconds 0.02 -d {device}")


def test_explain_writes_counts_as_people_do():
    write_program(lambda x: (x * np.float32(2) + jnp.sin(x[0]), x.sum()), np.zeros(20_000, "f"))
    text = cli("explain program.mlir --no-source -d cpu")
    assert "each element is needed 20000 times" in text
    assert ": 1 group of " in text


def test_help_and_version():
    assert cli("--version") == f"balun {balun.__version__}\n"
    assert cli("run --help") == cli("help")
    assert "balun explain FILE" in cli("-h")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "expected a command"),
        ("fly", "unknown command 'fly'"),
        ("run", "run needs a FILE"),
        ("devices --fast", "unknown option --fast"),
        ("devices --json -xh", "unknown option -x"),
        ("phy -xh", "unknown option -x"),
        ("devices --device", "--device needs a value"),
        ("explain a b", "explain has no use for 'b'"),
        ("bench a -o b", "bench has no use for -o b"),
        ("bench a --seconds soon", "--seconds needs a number"),
    ],
)
def test_misuse(line, complaint):
    assert complaint in cli(line, 2)


def test_the_command_and_python_share_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BALUN_CACHE_DIR", str(tmp_path / "cache"))
    saved = tmp_path / "negate.balun"
    balun.compile(jnp.negative, np.zeros(4, np.float32), device="cpu:x86-64-v2").save(saved)
    subprocess.run(["balun", "compile", saved, "-d", "cpu", "-o", tmp_path / "own"], check=True)
    entries = set(tmp_path.glob("cache/*.cached"))

    balun.compile(jnp.negative, np.zeros(4, np.float32), device="cpu")
    assert set(tmp_path.glob("cache/*.cached")) == entries
