"""Random kernels of index arithmetic and tangled branches, against an interpreter of one thread.
They go for what a CPU assumes of a warp: which values are affine, and where its lanes wait."""

import random

import numpy as np
import pytest

from ptx_api import Balun

REGISTERS, BLOCKS, FUEL, WORD = 6, 9, 25, 2**32
CONSTANTS = [0, 1, 2, 3, 4, 5, 8, 15, 16, 31, 32, 48, 2**31 - 7, WORD - 1, WORD - 4, WORD - 16]


def signed(x):
    return x - (x >> 31 << 32)


OPERATIONS = {
    "add.u32": lambda a, b: a + b,
    "sub.u32": lambda a, b: a - b,
    "mul.lo.u32": lambda a, b: a * b,
    "and.b32": lambda a, b: a & b,
    "or.b32": lambda a, b: a | b,
    "xor.b32": lambda a, b: a ^ b,
    "shl.b32": lambda a, b: a << min(b, 32),
    "shr.u32": lambda a, b: a >> b,
    "shr.s32": lambda a, b: signed(a) >> b,
    "div.u32": lambda a, b: a // b if b else -1,
    "rem.u32": lambda a, b: a % b if b else a,
}


def random_blocks(rng):
    """Each block computes, widens a register to 64 bits, and branches. An operand is a register's
    name or a number. `fuel` ends the loops."""

    def register():
        return f"r{rng.randrange(REGISTERS)}"

    def step():
        name = rng.choice([*OPERATIONS, "add.u32", "add.u32"])
        other = register() if rng.random() < 0.25 else rng.choice(CONSTANTS)
        return name, register(), register(), other

    return [
        (
            [step() for _ in range(rng.randrange(4))],
            (rng.choice("su"), register(), rng.choice([1, 4, -8])),
            (register(), rng.choice(CONSTANTS)),
            rng.randrange(BLOCKS + 1) if rng.random() < 0.3 else rng.randint(i + 1, BLOCKS),
        )
        for i in range(BLOCKS)
    ]


def text_of(blocks, meets):
    """Where lanes meet, each waits for all others, wherever those are, and no value changes."""
    meeting = "bar.warp.sync -1;" if meets else ""
    lines = []
    for i, (steps, (sign, term, factor), (tested, bound), target) in enumerate(blocks):
        lines += [f"B{i}:", *(f"{name} {d}, {a}, {b};" for name, d, a, b in steps)]
        lines += [f"cvt.{sign}64.{sign}32 wide, {term}; {meeting}"]
        lines += [f"mad.lo.u64 sum{i}, wide, {factor}, 9;"]
        lines += [f"setp.lt.s32 p, {tested}, {signed(bound)};"]
        if target <= i:
            lines += [f"add.u32 fuel, fuel, 1; setp.lt.and.u32 p, fuel, {FUEL}, p;"]
        lines += [f"@p bra B{target};"]
    stores = [f"st.global.u32 [out + {8 * k}], r{k};" for k in range(2)]
    stores += [f"st.global.u64 [out + {8 * (2 + k)}], sum{k};" for k in range(BLOCKS)]
    return f""".version 7.0 .target sm_70 .address_size 64
        .entry k(.param .u64 results) {{
          .reg .b32 r<{REGISTERS}>, fuel, i; .reg .b64 out, wide, sum<{BLOCKS}>; .reg .pred p;
          mov.u32 r0, %tid.x; mov.u32 r1, %tid.y; mov.u32 r2, %ctaid.x; mov.u32 r3, %ntid.x;
          mov.u32 r5, %ntid.y; mad.lo.u32 i, r2, r5, r1; mad.lo.u32 i, i, r3, r0; mov.u32 r4, i;
          mov.u32 fuel, 0; {"".join(f"mov.u64 sum{k}, 0;" for k in range(BLOCKS))}
          {" ".join(lines)}
          B{BLOCKS}: ld.param.u64 out, [results]; mad.wide.u32 out, i, {8 * (2 + BLOCKS)}, out;
          {" ".join(stores)}
        }}"""


def interpret(blocks, *first_values):
    r = {f"r{k}": x for k, x in enumerate(first_values)}
    sums, at, fuel = [0] * BLOCKS, 0, 0
    while at < BLOCKS:
        steps, (sign, term, factor), (tested, bound), target = blocks[at]
        for name, d, a, b in steps:
            r[d] = OPERATIONS[name](r[a], r.get(b, b)) % WORD
        sums[at] = ((signed(r[term]) if sign == "s" else r[term]) * factor + 9) % 2**64
        fuel += target <= at
        is_taken = signed(r[tested]) < signed(bound) and (target > at or fuel < FUEL)
        at = target if is_taken else at + 1
    return [r["r0"], r["r1"], *sums]


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 300), marks=pytest.mark.large)]
)
def test_random_kernels(device, seeds):
    gpu = Balun(device)
    for seed in seeds:
        rng = random.Random(seed)
        blocks, (width, height) = (
            random_blocks(rng),
            rng.choice([(64, 1), (16, 4), (8, 5), (45, 1)]),
        )
        wanted = [
            interpret(
                blocks, i % width, i // width % height, i // width // height, width, i, height
            )
            for i in range(3 * width * height)
        ]
        empty = np.zeros(np.shape(wanted), np.uint64)
        (got,) = gpu.run(gpu.load(text_of(blocks, seed % 3 == 0)), "k", 3, (width, height), empty)
        assert got.tolist() == wanted, f"seed {seed}"
