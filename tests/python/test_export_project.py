"""Exported projects, built with CMake, against the engines that they came from."""

import os
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import balun
from conftest import missing
from test_plans import pusch

rng = np.random.default_rng(5)

IDENTITY = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }"

TWO_IN_ONE = """
#include "a_engine.h"
#include "b_engine.h"

int main(void) {
  a_engine *a;
  b_engine *b;
  float x[4] = {1, 2, 3, 4}, y[4], z[4];
  if (a_engine_create(&a) || b_engine_create(&b))
    return 1;
  for (x[3] = 0; x[3] < 3; x[3]++)
    if (a_engine_run_from_host(a, 0, (const void *[]){x}, (void *[]){y}) ||
        b_engine_run_from_host(b, 0, (const void *[]){y}, (void *[]){z}) || z[3] != 2 * x[3] + 1)
      return 2;
  if (!a_engine_run_from_host(a, 0, (const void *[]){x}, (void *[]){x + 1}))
    return 3;
  a_engine_destroy(a);
  b_engine_destroy(b);
}
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(*shape):
    return rng.standard_normal(shape, np.float32)


def make(folder):
    if not shutil.which("cmake"):
        missing("cmake is not installed")
    flags = "-DCMAKE_C_FLAGS=-Wall -Wextra -Wshadow -Werror -ffp-contract=fast"
    subprocess.run(["cmake", "-S", folder, "-B", "build", flags], check=True)
    subprocess.run(["cmake", "--build", "build", "--parallel", "2"], check=True)


def build(engine):
    engine.export("rx")
    make("rx")


def command(*words):
    return subprocess.run(["build/rx_engine_run", *words], capture_output=True, text=True)


def assert_same_bits(engine, *args, **sizes):
    expected = jax.tree.leaves(engine(*args))
    for i, arg in enumerate(args):
        np.asarray(arg).tofile(f"in{i}")
    done = command(
        *(f"-s{name}={value}" for name, value in sizes.items()),
        *(f"in{i}" for i in range(len(args))),
        *(f"-oout{i}" for i in range(len(expected))),
    )
    assert done.returncode == 0, done.stderr
    for i, array in enumerate(expected):
        got = np.fromfile(f"out{i}", np.uint8)
        np.testing.assert_array_equal(got, np.frombuffer(np.asarray(array).tobytes(), np.uint8))


def test_the_receiver_on_any_number_of_threads(device, monkeypatch):
    receive, args = pusch(4, 273)
    engine = balun.compile(receive, *args, device=device)
    build(engine)
    for threads in "1", "3":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        assert_same_bits(engine, *args)


def test_run_time_sizes_and_the_commands_refusals(device):
    def fn(x):
        return jnp.tanh(x[::3]), jnp.pad(x, (1, 2)), x.sum()

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, m"), "float32")
    engine = balun.compile(fn, spec, bounds={"n": 50, "m": 6}, device=device)
    build(engine)
    assert_same_bits(engine, noise(50, 6))
    assert_same_bits(engine, noise(1, 1), n=1, m=1)
    assert_same_bits(engine, noise(17, 5), n=17, m=5)

    outputs = "-oa", "-ob", "-oc"
    assert "in0 is too short" in command("in0", *outputs).stderr
    assert "in0 is too long" in command("-sn=2", "in0", *outputs).stderr
    assert "expected 1 to 50" in command("-sn=51", "in0", *outputs).stderr
    assert "would overwrite" in command("-sn=17", "-sm=5", "in0", "-oa", "-ob", "-o./in0").stderr
    assert "x: float32[50, 6], 1200 bytes" in command().stderr
    assert not os.path.exists("a")


def test_a_loop_spread_over_the_device(device):
    def fn(x, w, gains):
        return jax.lax.scan(lambda x, g: (jnp.tanh(w @ x.T) * g, x[0]), x, gains)

    args = noise(256, 256), noise(256, 256) / 16, noise(5)
    engine = balun.compile(fn, *args, device=device)
    assert max(k.runs for k in engine.kernels) == 5
    build(engine)
    assert_same_bits(engine, *args)


@balun.custom_op(
    c="float half(float x) { return x / 2; } void damp(float *x, float *y) { *y = half(*x); }",
    cuda=balun.CudaSource(
        'extern "C" __global__ void damp(float *x, float *y) { *y = *x / 2; }', 1, 1
    ),
)
def damp(x):
    return x / 2


def nested(x, gains):
    def step(x, gain):
        return damp(jax.lax.fori_loop(0, 3, lambda i, x: damp(x) + i, x)) * gain, x

    return jax.lax.scan(step, x, gains)


def test_a_custom_op_twice_in_nested_loops(device):
    args = noise(), noise(4)
    engine = balun.compile(nested, *args, device=device)
    build(engine)
    assert_same_bits(engine, *args)


def test_two_exports_in_one_program(device, tmp_path):
    balun.compile(lambda x: 2 * x, noise(4), device=device).export("a")
    balun.compile(lambda x: x + 1, noise(4), device=device).export("b/")
    (tmp_path / "both.c").write_text(TWO_IN_ONE)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(both C)\n"
        "add_subdirectory(a)\nadd_subdirectory(b)\n"
        "add_executable(both both.c)\ntarget_link_libraries(both a_engine b_engine)\n"
    )
    make(".")
    subprocess.run(["build/both"], check=True)


def test_names_stay_text(device):
    name = 'é "*/\n#error @name@ %s ??/\\'
    place = r'loc("a\0A#error in a path??/\0Dx.py":1:1)'
    quoted = "".join(f"\\{byte:02X}" for byte in name.encode())
    result = f'tensor<4xf32> {{jax.result_info = "{quoted}"}}'
    text = f"""func.func @main(%x: tensor<4xf32>) -> ({result}) {{
      %y = stablehlo.add %x, %x : tensor<4xf32> {place}
      return %y : tensor<4xf32>
    }}"""
    engine = balun.compile(text, device=device)
    build(engine)
    assert engine.outputs[0].name == name
    assert name in command().stderr
    assert_same_bits(engine, noise(4))


def test_ports_have_constants_unless_their_names_clash(tmp_path):
    balun.compile(lambda x: {"Peak dB": x, "a": x, "A": x}, noise(4), device="cpu").export("rx")
    header = (tmp_path / "rx/include/rx_engine.h").read_text()
    assert "  RX_ENGINE_INPUT_X = 0,\n  RX_ENGINE_OUTPUT_PEAK_DB = 1,\n};" in header


def test_a_cuda_project_builds_without_a_gpu(nvrtc):
    if not shutil.which("nvcc"):
        pytest.skip("the CUDA toolkit is not installed")
    build(balun.compile(nested, noise(), noise(4), device="cuda:sm_90"))
    assert os.access("build/rx_engine_run", os.X_OK)


def test_nothing_is_overwritten_or_left_behind(tmp_path):
    engine = balun.compile(IDENTITY, device="cpu")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "README.md").write_text("mine")
    with pytest.raises(balun.Error, match="'mine': it is not empty"):
        engine.export("mine")
    for folder in "mine/README.md", "no/parent", ".", "":
        with pytest.raises(balun.Error, match="cannot export to"):
            engine.export(folder)
    assert [path.name for path in tmp_path.rglob("*")] == ["mine", "README.md"]
    assert (tmp_path / "mine" / "README.md").read_text() == "mine"


def test_the_command_line_takes_an_empty_folder_of_any_name(tmp_path):
    (tmp_path / "same.mlir").write_text(IDENTITY)
    (tmp_path / "5g rx").mkdir()
    subprocess.run(["balun", "export", "same.mlir", "-o", "5g rx", "-d", "cpu"], check=True)
    assert os.listdir("5g rx/include") == ["exported_5g_rx_engine.h"]
    assert subprocess.run(["balun", "export", "same.mlir"]).returncode == 2
