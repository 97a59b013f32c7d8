"""Lanes of a warp that meet from different places, as they may since Volta. Each kernel takes its
lanes through the same meetings by different ways, so NumPy can follow all lanes in step."""

import random

import numpy as np
import pytest

from conftest import DEVICES, require
from ptx_api import Balun

THREADS = 64
T = np.arange(THREADS, dtype=np.uint32)


@pytest.fixture(params=[*DEVICES, pytest.param("opencl", marks=pytest.mark.large)])
def gpu(request):
    return Balun(require(request.param))


def text_of(body):
    """The body starts with x = 7 t + 1, and t odd in `odd`. Returns x as it ends, or else 0."""
    return f""".version 7.0 .target sm_80 .address_size 64
        .entry k(.param .u64 results) {{
          .reg .b32 t, x, y, i, mask, own, other; .reg .b64 out; .reg .pred odd, p;
          .shared .align 4 .b32 board[{THREADS}];
          mov.u32 t, %tid.x; mad.lo.u32 x, t, 7, 1; and.b32 y, t, 1; setp.ne.u32 odd, y, 0;
          mov.u32 own, board; mad.lo.u32 own, t, 4, own;
          {body}
          ld.param.u64 out, [results]; mad.wide.u32 out, t, 4, out; st.global.u32 [out], x;
        }}"""


def run(gpu, body):
    return gpu.run(gpu.load(text_of(body)), "k", 1, THREADS, np.zeros(THREADS, np.uint32))[0]


def in_both_arms(even, odd, label="A"):
    return f"@odd bra {label}; {even} bra {label}_END; {label}: {odd} {label}_END:"


def over_groups(x, size, function):
    return np.repeat(function(x.reshape(-1, size)), size).astype(np.uint32)


def ballot(votes, size=32):
    return over_groups(votes.astype(np.uint32) << T % 32, size, lambda v: v.sum(1))


def exchange(barrier, distance):
    return f"""st.shared.u32 [own], x; {barrier};
        xor.b32 other, t, {distance}; mov.u32 y, board; mad.lo.u32 other, other, 4, y;
        ld.shared.u32 y, [other];"""


# What each leaves in y.
INSTRUCTIONS = {
    "shfl.sync.bfly.b32 y, x, 1, 31, -1;": lambda x: x[T ^ 1],
    "shfl.sync.idx.b32 y, x, 5, 31, -1;": lambda x: x[T & 32 | 5],
    "and.b32 y, x, 4; setp.ne.u32 p, y, 0; vote.sync.ballot.b32 y, p, -1;": lambda x: ballot(
        x & 4 != 0
    ),
    "and.b32 y, x, 12; match.any.sync.b32 y, y, -1;": lambda x: np.uint32(
        [ballot(x & 12 == own & 12)[t] for t, own in enumerate(x)]
    ),
    "redux.sync.add.u32 y, x, -1;": lambda x: over_groups(x, 32, lambda v: v.sum(1)),
    exchange("bar.warp.sync -1", 3) + "bar.warp.sync -1;": lambda x: x[T ^ 3],
    exchange("barrier.sync 0", 33) + "barrier.sync 0;": lambda x: x[T ^ 33],
}


@pytest.mark.parametrize("instruction", INSTRUCTIONS, ids=range(len(INSTRUCTIONS)))
def test_both_arms_of_a_branch(gpu, instruction):
    arms = [f"mul.lo.u32 x, x, {k}; {instruction} mad.lo.u32 x, y, {k}, x;" for k in (3, 5)]
    k = 3 + 2 * (T & 1)
    x = (7 * T + 1) * k
    assert np.array_equal(run(gpu, in_both_arms(*arms)), INSTRUCTIONS[instruction](x) * k + x)


def test_nvidia_gets_a_barrier_that_need_not_be_aligned(nvrtc, tmp_path, monkeypatch):
    monkeypatch.setenv("BALUN_KERNEL_DIR", str(tmp_path))
    target, arm = Balun("cuda:sm_90"), exchange("barrier.sync 0", 1)
    target.prepare(target.load(text_of(in_both_arms(arm, arm) + "bar.sync 0;")), "k", THREADS)
    kernel = next(tmp_path.iterdir()).read_text().partition("__global__")[2]
    assert (kernel.count("barrier.sync 0;"), kernel.count("barrier();")) == (2, 1)


def test_one_shuffle_in_different_passes_of_a_loop(gpu):
    body = """mov.u32 i, 0; and.b32 other, t, 3;
        LOOP: setp.eq.u32 p, i, other; add.u32 x, x, i;
        @p shfl.sync.down.b32 x, x, 1, 31, -1;
        add.u32 i, i, 1; setp.lt.u32 p, i, 4; @p bra LOOP;"""
    so_far = np.cumsum(np.arange(4))[T % 4]
    offered = 7 * T + 1 + so_far
    assert np.array_equal(run(gpu, body), offered[T + (T % 32 < 31)] + 6 - so_far)


@pytest.mark.parametrize("barrier", ["bar.warp.sync -1", "barrier.sync 0"])
@pytest.mark.parametrize("leavers", [0, 1])
def test_what_lanes_do_before_they_end_comes_first(gpu, barrier, leavers):
    arms = [exchange(barrier, 1) + "mov.u32 x, y;", "st.shared.u32 [own], x; exit;"]
    got = run(gpu, in_both_arms(*(arms if leavers else arms[::-1])))
    assert np.array_equal(got, np.where(leavers == T % 2, 0, 7 * (T ^ 1) + 1))


def random_program(rng):
    """Steps of a shuffle or a ballot in groups of lanes, and lanes that go through copies of them
    and change between the copies. The mask of a step is its group's."""
    steps = [(rng.choice([2, 8, 32]), rng.random() < 0.3) for _ in range(4)]
    x, copies = 7 * T + 1, [[] for _ in range(3)]
    for number, (size, votes) in enumerate(steps):
        distance, bit = rng.randrange(1, size), 1 << rng.randrange(5)
        mask = f"and.b32 y, t, {32 - size}; shl.b32 mask, {2**size - 1}, y;"
        vote = f"and.b32 y, x, {bit}; setp.ne.u32 p, y, 0; vote.sync.ballot.b32 y, p, mask;"
        step = vote if votes else f"shfl.sync.bfly.b32 y, x, {distance}, 31, mask;"
        x = 3 * x + (ballot(x & bit != 0, size) if votes else x[T ^ distance])
        for own, lines in enumerate(copies):
            lines.append(f"C{own}_{number}: {mask} {step} mad.lo.u32 x, x, 3, y;")
            lines.append(f"and.b32 y, {rng.choice('tx')}, {1 << rng.randrange(5)};")
            lines.append(f"setp.ne.u32 p, y, 0; @p bra C{rng.randrange(3)}_{number + 1};")

    ways = (f"{' '.join(lines)} C{own}_4: bra END;" for own, lines in enumerate(copies))
    return f"@odd bra C2_0; {' '.join(ways)} END:", x


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 16), marks=pytest.mark.large)])
def test_random_ways(gpu, seeds):
    for seed in seeds:
        body, wanted = random_program(random.Random(seed))
        assert np.array_equal(run(gpu, body), wanted), f"seed {seed}"


def test_threads_that_take_turns():
    body, wanted = random_program(random.Random(0))
    assert np.array_equal(run(Balun(require("opencl")), body), wanted)
