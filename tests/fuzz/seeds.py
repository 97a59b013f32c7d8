"""Writes good inputs for each fuzzer to start from, in FOLDER/NAME: python seeds.py FOLDER"""

import io
import json
import os
import shutil
import struct
import sys
import tempfile
import wave
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import balun
from balun import blocks, nr

ROOT = Path(__file__).parents[2]
X = np.ones(8, np.float32)


def save(thing):
    with tempfile.NamedTemporaryFile() as file:
        thing.save(file.name)
        return Path(file.name).read_bytes()


# ---- Programs


def count_down(k, x, y):
    shared = k.local((8,), np.float32)
    with k.parallel(8) as i:
        shared[i] = x[i]
    with k.loop(x[0].astype(np.int32), most=4) as j, k.parallel(8) as i:
        y[i] = k.call("min", shared[i + j], 1.0)


@balun.custom_op(kernel=count_down, c="void custom(const float *x, float *y) { *y = *x; }")
def custom(x):
    return x


PROGRAMS = [
    lambda x: (jnp.abs(jnp.fft.fft(x)), jnp.convolve(x, x[:3]), jnp.pad(x, 2)[::2]),
    lambda x: lax.scan(lambda a, b: (a * 0.5 + b, a), 0.0, x),
    lambda x: lax.while_loop(lambda a: a.sum() < 9, lambda a: a + 1, x),
    lambda x: (x[x.astype(int)], x.at[np.array([3, 1, 1])].add(1), jnp.cumsum(x), jnp.argmax(x)),
    lambda x: jnp.linalg.cholesky(jnp.outer(x, x)) @ jnp.sort(x),
    custom,
]


# ---- Saved files


def word(number):
    return struct.pack("<Q", number)


def run_at(data, at):
    """A run of bytes in a saved engine, and where the next field starts."""
    (size,) = struct.unpack_from("<Q", data, at)
    return data[at + 8 : at + 8 + size], at + 16 + size // 8 * 8


def as_run(data):
    return word(len(data)) + data + bytes(8 - len(data) % 8)


def section(engine, tag):
    return run_at(engine, engine.index(as_run(tag)) + len(as_run(tag)))[0]


def without_code(data):
    """Drops each kernel's machine code and source, which would take most of the mutations."""
    start = 0
    while (start := data.find(b"\x89BALUN\r\n", start)) >= 0:
        engine = data[start : start + struct.unpack_from("<Q", data, start + 16)[0]]
        program = slim = section(engine, b"program")
        for at in range(0, len(program), 8):
            run, end = run_at(program, at)
            if 1000 < end - at < len(program) and (run.startswith(b"\x7fELF") or 0 not in run):
                slim = slim.replace(as_run(run), as_run(b""))

        smaller = engine.replace(as_run(program), as_run(slim))
        data = data.replace(engine, smaller).replace(word(len(engine)), word(len(smaller)))
        start += len(smaller)
    return data


def pipeline():
    made = balun.Pipeline("cpu")
    made.input("x", np.float32, (8,))
    made.add("smooth", balun.compile(lambda x, mean: mean + x, X, X, device="cpu"))
    made.callback("peak", np.max, {"in": (np.float32, (8,))}, {"out": (np.float32, ())})
    made.connect("x", "smooth.x")
    made.feed_back("smooth.0", "smooth.mean")
    made.connect("smooth.0", "peak.in")
    made.output("level", "peak.out")
    return made


def hollow(chain):
    """A receiver's or transmitter's note and ports, around a graph that computes nothing."""
    engine = chain.engine
    inputs = [np.zeros(port.shape, port.dtype) for port in engine.inputs]
    outputs = [np.zeros(port.shape, port.dtype) for port in engine.outputs]
    empty = balun.compile(lambda *_: [jnp.zeros_like(x) for x in outputs], *inputs, device="cpu")

    data = save(empty)
    data = data.replace(as_run(section(data, b"note")), as_run(section(save(chain), b"note")))
    return data[:16] + word(len(data)) + data[24:]


def others_saved():
    bounds = nr.Bounds(n_prb=1, antennas=1, harq_processes=1)
    delay = balun.stream(lambda last, x: (x[-1:], x - last), X[:1], np.float32, device="cpu")
    yield save(pipeline())
    yield save(blocks.rotator(0.1, device="cpu") | blocks.fir([1, 2, 3], 2, device="cpu"))
    yield save(delay | blocks.delay(3, real=True, device="cpu"))
    yield hollow(nr.Transmitter(bounds, device="cpu"))
    yield hollow(nr.Receiver(bounds, device="cpu"))


# ---- Samples


def frames():
    """An uplink U-plane frame of two PRBs in 9-bit block floating point, and a C-plane one."""
    addresses = bytes.fromhex("020000000002 020000000001 81000007 aefe")
    user = bytes.fromhex("0000 0080 10000000 00000002") + bytes(56)
    control = bytes.fromhex("0000 0080 10000000 01010000 00000002 fffe0000")
    for kind, payload in (0, user), (2, control):
        yield addresses + struct.pack(">BBH", 0x10, kind, len(payload)) + payload


def samples():
    for array in X, np.asfortranarray(np.ones((2, 3), ">c8")), np.bool_(True):
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()

    for channels, width in (1, 1), (2, 2), (3, 3):
        with wave.open(file := io.BytesIO(), "wb") as sound:
            sound.setparams((channels, width, 8000, 0, "NONE", ""))
            sound.writeframes(bytes(72))
        yield file.getvalue()

    fields = {"datatype": "ci16_le", "num_channels": 2, "trailing_bytes": 3}
    fields |= {"dataset": "a.sigmf-data", "metadata_only": False}
    meta = {"global": {f"core:{name}": value for name, value in fields.items()}}
    yield json.dumps(meta | {"captures": [{"core:sample_start": 0, "core:header_bytes": 4}]})

    for link_type, before in (1, b""), (113, bytes(2)), (276, bytes(6)):
        records = (struct.pack("<4I", 1, 0, *[len(before + f)] * 2) + before + f for f in frames())
        yield struct.pack("<IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link_type) + b"".join(records)


# ---- Settings. The fuzzer changes values but seldom finds a key, so these name them all.

UE = json.loads("""{
  "n_start_bwp": 0, "n_size_bwp": 24, "prb_start": 0, "n_prb": 12, "mapping_type": "A",
  "symbol_allocation": [0, 14], "n_rnti": 1, "num_layers": 1, "num_antenna_ports": null,
  "precoding": "non-codebook", "tpmi": 0, "transform_precoding": false,
  "dmrs": {"config_type": 1, "length": 1, "additional_position": 1, "type_a_position": 2,
    "num_cdm_groups_without_data": 2, "dmrs_port_set": [0], "symbols": null, "n_id": [1, 2],
    "n_scid": 0, "hopping": "neither"},
  "tb": {"mcs_index": 10, "num_bits_per_symbol": null, "target_code_rate": null, "mcs_table": 1,
    "pi2_bpsk": false, "size": null, "n_id": 1, "overhead": 0, "tb_scaling": 1, "lbrm": null,
    "lbrm_layers": 4, "lbrm_bits_per_symbol": null, "lbrm_n_prb": null},
  "harq": {"process": null, "rv": 0, "ndi": null, "new_data": null}
}""")
CARRIER = json.loads("""{
  "n_cell_id": 1, "subcarrier_spacing": 30, "cyclic_prefix": "normal", "n_size_grid": 24,
  "n_start_grid": 0, "slot_number": 0, "frame_number": 0
}""")
SCENARIO = json.loads("""{
  "name": "a", "cells": 2, "cells_per_thread": 2, "antennas": 2, "tdd_pattern": "DDSU",
  "special_symbols": 10,
  "timing": {"slowdown": 1, "lead_us": 1325, "deadline_us": 500, "control_us": [100, 1000],
    "downlink_us": [50, 700], "uplink_us": [50, 400]},
  "fronthaul": {"transport": "pcap", "file": "a.pcap", "mtu": 1500, "vlan": 1, "iq_width": 9,
    "compression": "bfp", "compression_header": false, "eaxc": [[0, 1], [2, 3]]},
  "phy": {"cores": [0], "receiver": "a", "address": "02:00:00:00:00:01", "iterations": 10},
  "mac": {"harq_processes": 16, "max_transmissions": 4},
  "ru": {"signal": "live", "snr_db": 20, "drop": 0.1, "delay": 0.1, "delay_us": 10}
}""")


def settings():
    by_rate = {
        "dmrs": {"symbols": [2, 11]},
        "tb": {"num_bits_per_symbol": 4, "target_code_rate": 0.5},
    }
    precoded = {"num_antenna_ports": 2, "precoding_matrix": [[[1, 0]], [0.5]]}
    codebook = {"num_antenna_ports": 4, "precoding": "codebook"}
    for channel in "pusch", "pdsch":
        for ue in UE, UE | by_rate, UE | precoded, UE | codebook:
            cell = {"carrier": CARRIER, channel: [ue, {"n_rnti": 2, "prb_start": 12}]}
            yield json.dumps(cell)
            yield json.dumps(SCENARIO | {"carrier": CARRIER, "ues": [{channel: ue}]})
        yield json.dumps({"cells": [cell, cell]})

    yield from (path.read_bytes() for path in ROOT.glob("examples/fronthaul/*.json"))
    yield from ["sm_90", "gfx1100", "cl-32-khr", "spirv-16", "x86-64-v3", "%-5.*ld %s %g\0text\0"]


def write(folder, inputs):
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(inputs):
        (folder / f"seed-{number}").write_bytes(data.encode() if isinstance(data, str) else data)


def main(folder):
    engines = [save(balun.compile(program, X, device="cpu")) for program in PROGRAMS]
    engines += others_saved()

    write(folder / "stablehlo", (jax.jit(f).lower(X).as_text(debug_info=True) for f in PROGRAMS))
    write(folder / "graph", (section(engine, b"graph") for engine in engines))
    write(folder / "saved", map(without_code, engines))
    write(folder / "samples", samples())
    write(folder / "settings", settings())
    write(folder / "oran", (b"\x81\x17\x00" + frame for frame in frames()))
    write(
        folder / "fat_binary",
        [struct.pack("<IHHQHHIQ48x", 0xBA55ED50, 1, 16, 72, 1, 0, 64, 8) + bytes(8)],
    )
    if data := os.environ.get("BALUN_TEST_DATA"):
        shutil.copytree(Path(data, "ptx"), folder / "ptx", dirs_exist_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
