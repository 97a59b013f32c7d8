"""Input past each limit of docs/limits.md is refused by name, with little memory to do it in."""

import io
import json
import resource
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import balun
import ptx_api
from balun import blocks, nr
from balun.nr.training import weights
from test_fronthaul_capture import packet, write

MIB, GIB = 1 << 20, 1 << 30
T = "tensor<f32>"


@pytest.fixture(autouse=True)
def memory_cap():
    """Leaves this process 1 GiB more of address space."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + GIB, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


def refusal(*words):
    """What the command says, in 512 MiB."""
    command = [
        "env",
        "BALUN_DEVICE=cpu:single",
        "prlimit",
        f"--as={512 * MIB}",
        "balun",
        *map(str, words),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1, done.stderr
    return done.stderr


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def repeated(text, count, separator=", "):
    return separator.join([text] * count)


def each(cases):
    """Runs a test with each message, and the function that makes its input."""
    return pytest.mark.parametrize(("message", "make"), cases.items(), ids=list(cases))


# ---- StableHLO


def function(body="", name="main", type=T, result="%x"):
    return f"func.func @{name}(%x: {type}) -> {type} {{\n{body}\nreturn {result} : {type} }}\n"


def calls(depth, width):
    """Functions that each call the next `width` times."""
    text = function(name=f"f{depth}")
    for level in range(depth):
        body = "\n".join(f"%{i} = call @f{level + 1}(%x) : ({T}) -> {T}" for i in range(width))
        text += function(body, f"f{level}" if level else "main")
    return text


def loops(depth):
    body = f"%r0 = stablehlo.sine %a1 : {T}"
    for level in range(1, depth + 1):
        first = f"%a{level + 1}" if level < depth else "%x"
        body = f"""%r{level} = stablehlo.while(%a{level} = {first}) : {T} cond {{
            %c = stablehlo.compare LT, %a{level}, %x : ({T}, {T}) -> tensor<i1>
            stablehlo.return %c : tensor<i1>
        }} do {{ {body}
            stablehlo.return %r{level - 1} : {T} }}"""
    return function(body, result=f"%r{depth}")


@each(
    {
        "at most 128 levels of nesting": lambda: "module {" * 100_000,
        "more than 200 deep": lambda: calls(201, 1),
        "more than 2000000 operands and results": lambda: calls(10, 10),
        "1 to 65536 results": lambda: function("%y:65537 = stablehlo.sine %x"),
        "a tuple nested more than 32": lambda: function(type="tuple<" * 33 + T + ">" * 33),
        "a tuple of more than 65536": lambda: function(type=f"tuple<{repeated(T, 65537)}>"),
        "a rank above 16": lambda: function(type=f"tensor<{'1x' * 17}f32>"),
        "fewer than 2^31 elements": lambda: function(type=f"tensor<{2**31}xf32>"),
        "loops nest more than 7 deep": lambda: loops(8),
        "loops are nested more than 32 deep": lambda: loops(33),
    }
)
def test_stablehlo(tmp_path, message, make):
    (tmp_path / "a.mlir").write_text(make())
    assert message in refusal("compile", tmp_path / "a.mlir")


def test_a_file_name_too_long_to_be_one_is_not_copied_to_each_op():
    text = function(f'%y = stablehlo.nothing %x : {T} loc("{"a" * 5000}":1:1)')
    with pytest.raises(balun.Error) as caught:
        balun.compile(text, device="cpu")
    assert "aaa" not in str(caught.value)


@pytest.mark.large
def test_folding_constants_stops_before_memory_runs_out():
    values = np.arange(MIB, dtype=np.float32) % 7
    type = f"tensor<{MIB}xf32>"
    body = f'%0 = stablehlo.constant dense<"0x{values.tobytes().hex()}"> : {type}\n'
    body += "".join(f"%{i + 1} = stablehlo.add %{i}, %0 : {type}\n" for i in range(200))

    engine = balun.compile(function(body, type=type, result="%200"), device="cpu:single")
    np.testing.assert_array_equal(engine(values), 201 * values)


# ---- PTX


def kernel(body="", before="", parameters=""):
    start = ".version 8.0\n.target sm_80\n.address_size 64\n"
    return f"{start}{before}\n.entry k({parameters}) {{ .reg .b64 x; .reg .pred p;\n{body}\nret; }}"


def ptx_calls(depth, width):
    text = f".func f{depth}() {{ .reg .b32 x; {'mov.b32 x, 0;' * 1000} }}"
    for level in reversed(range(depth)):
        text += f".func f{level}() {{ {f'call f{level + 1}, ();' * width} }}\n"
    return kernel("call f0, ();", text)


@each(
    {
        "brackets nest more than 200 deep": lambda: kernel("{" * 100_000),
        "calls nest too deep": lambda: ptx_calls(101, 1),
        "more than 1048576": lambda: ptx_calls(1, 1100),
        "more than 8192 blocks": lambda: kernel(
            "".join(f"@p bra a{i}; a{i}:" for i in range(9000))
        ),
        "a parameter has more than": lambda: kernel(parameters=".param .b8 a[40000]"),
        "more than 524288 bytes": lambda: kernel(".local .b8 a[524289]; mov.u64 x, a;"),
        "more than 64 GiB": lambda: kernel(before=f".global .b8 a[{40 * GIB}], b[{40 * GIB}];"),
    }
)
def test_ptx(message, make):
    cpu = ptx_api.Balun("cpu")
    with pytest.raises(ptx_api.PtxError, match=message):
        cpu.prepare(cpu.load(make()), "k", 1)


# ---- Custom ops, pipelines and streams


def long_tape(k, x, y):
    with k.parallel(1) as i:
        for _ in range(20_000):
            i = i * i


def deep_tape(k, x, y, depth=17):
    with k.loop(2):
        if depth:
            deep_tape(k, x, y, depth - 1)


def compile_op(n_operands=1, **forms):
    op = balun.custom_op(name="op", **forms)(lambda *x: x[0])
    balun.compile(op, *[np.ones(1, np.float32)] * n_operands, device="cpu")


def many_modules():
    pipeline = balun.Pipeline("cpu")
    for number in range(1025):
        pipeline.input(f"x{number}", np.float32, (1,))


@each(
    {
        "at most 16384 steps": lambda: compile_op(kernel=long_tape),
        "blocks nest more than 16 deep": lambda: compile_op(kernel=deep_tape),
        "at most 64 in all": lambda: compile_op(64, c="void op() {}"),
        "past 16 MiB": lambda: compile_op(c="void op() {}" + " " * 16 * MIB),
        "1024 modules": many_modules,
        "at most 1 TiB": lambda: balun.Pipeline("cpu").input("x", np.float32, (MIB, MIB)),
        "16777216": lambda: blocks.resampler([1], 4099, 4097, device="cpu").push([0j]),
    }
)
def test_python(message, make):
    with pytest.raises(balun.Error, match=message):
        make()


# ---- Files


@pytest.fixture
def program(tmp_path):
    (tmp_path / "a.mlir").write_text(function())
    return tmp_path / "a.mlir"


def test_programs(tmp_path):
    assert "more than 4096 MiB" in refusal("compile", sparse(tmp_path / "a", b" " * 5000, 5 * GIB))
    for path in sparse(tmp_path / "recording", b"\x01\x02", 3 * GIB), "/dev/zero":
        assert f"{path}:1:1: expected" in refusal("compile", path)


def test_inputs(tmp_path, program):
    for path in sparse(tmp_path / "a.npy", b"\x93NUMPY", 3 * GIB), "/dev/zero":
        assert "more than 256 MiB" in refusal("run", program, path, "-o", "/dev/null")


def test_a_sound_that_claims_more_than_it_holds(tmp_path, program):
    rate, bits, frames = 8000, 16, 1 << 35
    stream = struct.pack(">HH6xQ16x", 4096, 4096, rate << 44 | bits - 1 << 36 | frames)
    path = tmp_path / "a.flac"
    path.write_bytes(b"fLaC\x80\x00\x00\x22" + stream + bytes(100))
    assert "decodes to more than" in refusal("run", program, path, "-o", "/dev/null")


def test_json(tmp_path):
    large = sparse(tmp_path / "large.json", b" " * 5000, 3 * GIB)
    deep, crowded = tmp_path / "deep.json", tmp_path / "crowded.json"
    deep.write_text("[" * 100_000)
    crowded.write_text(json.dumps({"pusch": [{}] * 276}))

    for path, message in (large, "more than 16 MiB"), (deep, "depth"), (crowded, "275 UEs"):
        assert message in refusal("nr", "describe", path)
        with pytest.raises(balun.Error, match=message):
            nr.load(path)
    assert "more than 16 MiB" in refusal("mac", large)


def test_sigmf(tmp_path):
    blocks.delay(1, device="cpu").save(tmp_path / "a.balun")
    meta = sparse(tmp_path / "a.sigmf-meta", b" " * 5000, 3 * GIB)
    words = "run", tmp_path / "a.balun", meta, "-o", tmp_path / "a.npy"
    assert "more than 256 MiB" in refusal(*words)

    meta.write_text(json.dumps({"global": {"core:datatype": "cf32", "core:num_channels": 16385}}))
    assert "expected 1 to 16384" in refusal(*words)


def test_captures(tmp_path):
    path = write(tmp_path / "a.pcap", [packet(0, 0, bytes(32), eaxc=i) for i in range(1025)])
    assert "more than 1024 streams" in refusal("nr", "capture", path)


def test_weights(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (GIB,)}
    )
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive:
        archive.writestr("arr_0.npy", header.getvalue())
    with pytest.raises(balun.Error, match="is not a file of weights"):
        weights.read(path, [np.zeros(1)])

    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("arr_0.npy", header.getvalue())
        archive.getinfo("arr_0.npy").file_size = GIB
    with pytest.raises(balun.Error, match="unpacks to far more"):
        weights.read(path, [np.zeros(1)])
