"""Whole kernels through balun/ptx.h: ZLUDA's cases, programs that clang compiles, and faults."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import balun
from conftest import DEVICES, missing, require
from ptx_api import Balun, PtxError

HEAD = ".version 7.0\n.target sm_70\n.address_size 64\n"
rng = np.random.default_rng(12)


@pytest.fixture(scope="module", params=dict.fromkeys([*DEVICES, "opencl"]))
def gpu(request):
    return Balun(require(request.param))


@pytest.fixture(scope="module")
def ptx():
    clang = shutil.which("clang") or missing("clang is not installed")
    flags = "-x cuda --cuda-device-only --cuda-gpu-arch=sm_70 -nocudainc -nocudalib -O2 -S -w"
    features = "--cuda-path=/none -Xclang -target-feature -Xclang +ptx70 -o -"
    source = Path(__file__).with_name("ptx_programs.cu")
    return subprocess.check_output([clang, *flags.split(), *features.split(), source], text=True)


@pytest.fixture
def module(gpu, ptx):
    return gpu.load(ptx)


def zeros(*shape):
    return np.zeros(shape, np.int32)


# ---- ZLUDA's cases


def failures(gpu, folder, every):
    cases = json.loads((folder / "cases.json").read_text())["cases"]
    assert len(cases) == 182
    for case in cases[::every]:
        wanted = np.frombuffer(bytes.fromhex(case["expected"]["hex_le"]), np.uint8)
        given = bytes.fromhex(case["input"]["hex_le"]) if case["convention"] == "in_out" else b""
        first, out = (gpu.put(np.frombuffer(x + bytes(8192), np.uint8)) for x in (given, b""))
        module = gpu.load((folder / case["file"]).read_text())
        shape, values = [case["grid"], case["block"]], [first if given else out, out]
        gpu.launcher(module, case["kernel"], *shape, values, case["dynamic_shared_bytes"])()
        gpu.wait()
        if not np.array_equal(gpu.get(out, wanted), wanted):
            yield case["name"]


def test_cases(device, data):
    assert list(failures(Balun(device), data / "ptx", 1)) == []


@pytest.mark.parametrize("every", [30, pytest.param(1, marks=pytest.mark.large)])
def test_cases_on_opencl(data, every):
    assert list(failures(Balun(require("opencl")), data / "ptx", every)) == []


# ---- Programs


def test_divergent_loops(gpu, module):
    def steps(x):
        if x == 1 or (x % 2 and 3 * x + 1 > 5000):
            return 0
        return 1 + steps(3 * x + 1 if x % 2 else x // 2)

    (got,) = gpu.run(module, "collatz", 5, 50, zeros(250), np.int32(237))
    assert got.tolist() == [steps(x + 1) for x in range(237)] + [0] * 13


def test_irreducible_flow(gpu, module):
    def result(x):
        out, skips = 0, x % 2
        while True:
            out, x = (out, x) if skips else (out + x, x + 3)
            out, skips = out ^ x, False
            x += out & 7
            if x >= 200:
                return out

    assert gpu.run(module, "irreducible", 2, 64, zeros(128))[0].tolist() == [
        *map(result, range(128))
    ]


@pytest.mark.parametrize("block", [(8, 4, 2), (5, 3, 3)])
def test_indices(gpu, module, block):
    grid = (3, 7, 2)
    bz, by, bx, z, y, x = np.indices(grid[::-1] + block[::-1])
    wanted = np.stack([x, y + 100 * z, bx, by + 100 * bz], -1)
    assert np.array_equal(gpu.run(module, "indices", grid, block, zeros(*wanted.shape))[0], wanted)


def test_indices_that_wrap_inside_a_vector(gpu, module):
    i, x = np.arange(64, dtype=np.uint32), np.arange(1, 65, dtype=np.int32)
    wide, out, _ = gpu.run(module, "wrapping", 1, 64, np.zeros(64, int), zeros(64), x, np.uint32(5))
    assert np.array_equal(wide, (i - 5) + 3 * (i + 0x7FFFFFF5).view(np.int32).astype(int))
    assert out.tolist() == [0] * 5 + x[:-5].tolist()


def test_pairs_and_gathers(gpu, module):
    z = rng.standard_normal((128, 2), np.float32)
    order = np.r_[:40, rng.permutation(61)].astype(np.int32)
    got, _ = gpu.run(module, "rotate", 2, 64, z, order, np.int32(101))
    z[:101] = np.stack([-z[:101, 1], z[:101, 0] + order[order].astype(np.float32)], -1)
    assert np.array_equal(got, z)


def test_barriers_and_shuffles_that_not_all_threads_reach(gpu, module):
    x = rng.integers(1000, size=(3, 150), dtype=np.int32)
    got, _ = gpu.run(module, "sums", 3, 150, zeros(3), x, np.int32(128), shared_bytes=512)
    assert np.array_equal(got, x[:, :128].sum(1))


def test_the_first_warp_does_not_overtake_readers(ptx):
    cpu = Balun("cpu")
    assert (cpu.run(cpu.load(ptx), "broadcast", 1, 128, zeros(128))[0] == 7).all()


def test_atomics(gpu, module):
    x = rng.integers(256, size=256 * 300, dtype=np.uint8)
    assert np.array_equal(gpu.run(module, "histogram", 300, 256, zeros(256), x)[0], np.bincount(x))


def test_lanes_that_share_a_lock(gpu, module):
    assert gpu.run(module, "locked", 4, 40, zeros(1), zeros(1))[0] == 160


def test_generic_pointers_and_structures(gpu, module):
    t, table, given = np.arange(40), np.arange(5) * 1000, np.array([7, 8, 9, 10], np.int32)
    out = gpu.put(zeros(40))
    layout = np.dtype([("scale", "i1"), ("out", "u8"), ("table", "i2", 5)], align=True)
    gpu.run(module, "generic", 1, 40, given, np.array((-3, out.value, table), layout)[()])
    picked = np.choose(t % 3, [t + t % 4, -(t % 4), given[t % 4]])
    assert np.array_equal(gpu.get(out, zeros(40)), -3 * picked + table[t % 5])


def test_variables(gpu, module):
    gpu.write(gpu.variable(module, "weights"), np.int32([100]))
    gpu.run(module, "weigh", 2, 4)
    assert gpu.get(gpu.variable(module, "counter"), zeros(1)) == 5 + 2 * 109
    with pytest.raises(PtxError, match="no variable 'nothing'"):
        gpu.variable(module, "nothing")


def test_pointers_that_the_host_stored(gpu, module):
    x = rng.integers(1000, size=(200, 9), dtype=np.int32)
    for n_rows in (3, 200):  # the second launch meets buffers that are new, or in old places
        rows = [gpu.put(row) for row in x[-n_rows:]]
        pointers = np.uint64([row.value + 4 for row in rows])
        sums, _ = gpu.run(module, "add_rows", 1, 8, zeros(8), pointers, np.int32(n_rows))
        assert np.array_equal(sums, x[-n_rows:, 1:].sum(0))
        for row in rows:
            gpu.free(row)

    counts, node = gpu.put(zeros(3)), gpu.put(np.uint64([0, 0]))
    gpu.write(node, np.uint64([0, counts.value + 8]))
    gpu.run(module, "walk", 2, 5, np.uint64([node.value, counts.value]))
    assert gpu.get(counts, zeros(3)).tolist() == [10, 0, 10]

    gpu.write(gpu.variable(module, "target"), np.uint64([counts.value]))
    gpu.run(module, "fill_target", 1, 3)
    assert gpu.get(counts, zeros(3)).tolist() == [0, 1, 2]


def test_kernels_and_the_host_agree_on_pointers(gpu, module):
    x = gpu.put(zeros(4))
    (pointers,) = gpu.run(module, "point_at", 1, 4, np.zeros(4, np.uint64), x)
    assert pointers.tolist() == [x.value + 4 * i for i in range(4)]
    assert gpu.run(module, "find", 1, 4, np.zeros(4, int), pointers, x)[0].tolist() == [-1, 1, 2, 3]


def test_a_structure_is_not_taken_for_a_pointer(gpu, module):
    limits = np.array((3, np.inf), [("count", "i4"), ("most", "f4")])[()]
    assert gpu.run(module, "clip", 1, 4, np.full(4, 9, "f4"), limits)[0].tolist() == [1, 1, 1, 9]


def test_printf_and_assert(gpu, module):
    gpu.run(module, "talk", 1, 4, np.int32(2))
    assert sorted(gpu.flush(module)) == [f"t{t}:   -2% {t / 2:.2f} 10000000000!\n" for t in (0, 1)]
    gpu.run(module, "talk", 1, 8, np.int32(0))
    with pytest.raises(PtxError, match=r"talk\.cu:12: a kernel's assertion `n < 7` failed"):
        gpu.flush(module)
    assert gpu.flush(module) == []


def test_a_cuda_custom_op_runs_everywhere(nvrtc):
    source = """extern "C" __global__ void mirror(const float *x, float *y) {
      extern __shared__ float row[];
      row[threadIdx.x] = sinf(x[blockIdx.x * 96 + threadIdx.x]);
      __syncthreads();
      y[blockIdx.x * 96 + threadIdx.x] = row[95 - threadIdx.x];
    }"""
    cuda = balun.CudaSource(source, groups=3, lanes=96, local_bytes=384)
    op = balun.custom_op(name="mirror", cuda=cuda, fallback=False)(lambda x: x)
    x = rng.standard_normal((3, 96), np.float32) * np.float32([[1], [100], [1e9]])
    for device in dict.fromkeys([*DEVICES, "opencl"]):
        got = balun.jit(lambda x: op(2 * x) + 1, require(device))(x)
        np.testing.assert_allclose(got, np.sin(2 * x)[:, ::-1] + 1, atol=1e-6)


X = np.arange(32, dtype=np.float32)


def engine_of(body, device):
    source = f"""__device__ float kept[32];
      extern "C" __global__ void op(const float *x, float *y) {{ int i = threadIdx.x; {body} }}"""
    cuda = balun.CudaSource(source, groups=1, lanes=32)
    op = balun.custom_op(name="op", cuda=cuda, fallback=False)(lambda x: x)
    return balun.compile(op, X, device=device)


def test_a_cuda_custom_op_runs_in_a_pipeline(nvrtc):
    pipeline = balun.Pipeline("cpu")
    pipeline.input("x", np.float32, X.shape)
    pipeline.add("swap", engine_of("y[i] = __shfl_xor_sync(~0u, x[i], 1);", "cpu"))
    pipeline.connect("x", "swap.0")
    pipeline.output("y", "swap.0")
    with pipeline.runner() as runner:
        assert np.array_equal(runner(x=X)["y"], X[np.arange(32) ^ 1])


@pytest.mark.parametrize(
    ("body", "device", "words"),
    [
        ("if (x[i] < 0) __trap(); y[i] = 1;", "cpu", "cannot report a trap"),
        ("assert(x[i] >= 0); y[i] = 1;", "cpu", "or a failed assert"),
        ("for (int k = i; k < x[0]; k++) kept[k] = x[k];", "opencl", "change a __device__"),
        ("y[i] = atomicAdd(kept, 1);", "opencl", "change a __device__"),
    ],
)
def test_what_a_translated_custom_op_cannot_do(nvrtc, body, device, words):
    with pytest.raises(balun.Error, match=words):
        engine_of(body, require(device))


# ---- Modules and faults

CALLER = """.extern .func (.reg .b32 y) twice(.reg .b32 x);
.entry good(.param .u64 out) {
  .reg .b32 x; .reg .b64 p;
  call (x), twice, (21); ld.param.u64 p, [out]; st.u32 [p], x;
}
.entry bad() { .reg .b32 x;
  tex.1d.v4.s32.s32 {x, x, x, x}, [texture, {x}];
}
"""
CALLEE = ".visible .func (.reg .b32 y) twice(.reg .b32 x) { add.u32 y, x, x; }"


def test_a_fault_is_its_own_kernels_alone():
    cpu = Balun("cpu")
    module = cpu.load(HEAD + CALLER, "\ufeff" + HEAD.replace("\n", "\r\n") + CALLEE)
    with pytest.raises(PtxError, match=r"kernel bad, text0:10: tex\.1d.*not supported"):
        cpu.run(module, "bad", 1, 1)
    assert cpu.run(module, "good", 1, 1, zeros(1))[0] == 42

    for grid, block, words in [(1, 1025, "1 to 1024 threads"), ((1, 0), 1, "a grid of 1 x 0 x 1")]:
        with pytest.raises(PtxError, match=words):
            cpu.run(module, "good", grid, block, zeros(1))
    with pytest.raises(PtxError, match="'twice' is not in the module"):
        cpu.run(cpu.load(HEAD + CALLER), "good", 1, 1, zeros(1))


@pytest.mark.parametrize("operands", ["x, 1 << (2 + 2)", "x, ~0", "x, (1 + 2)", "x, [x + 4 * 2]"])
def test_an_expression_fails_only_its_own_kernel(operands):
    cpu = Balun("cpu")
    module = cpu.load(HEAD + CALLER + f".entry k() {{ .reg .b32 x; mov.b32 {operands}; }}" + CALLEE)
    with pytest.raises(PtxError, match=r"kernel k, text0:12: mov\.b32: .* is an expression"):
        cpu.run(module, "k", 1, 1)
    assert cpu.run(module, "good", 1, 1, zeros(1))[0] == 42


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (".entry k() { add.u32 x, [; }", "text0:4: expected a number, at ';'"),
        (".entry k() {" + "{" * 300, "nest more than 200 deep"),
        (".global .b8 x[2] = {1, 2, 3};", "more values than elements"),
        (CALLEE * 2, "'twice' is defined twice"),
        (".entry k() { .reg .b32 x; add.odd.u32 x, x, x; }", r"'\.odd' is not supported"),
        (".func f() { call f; } .entry k() { call f; }", "'f' is recursive"),
        (".entry k() { bar.sync 1, 64; }", "barrier for part of a block"),
    ],
)
def test_refusals(text, words):
    cpu = Balun("cpu")
    with pytest.raises(PtxError, match=words):
        cpu.run(cpu.load(HEAD + text), "k", 1, 1)


def test_source_for_nvidia_compiles(ptx, nvrtc):
    target = Balun("cuda:sm_90")
    for name in ["sums", "histogram", "talk", "indices"]:
        target.prepare(target.load(ptx), name, 256)
