"""cuFFT against NumPy. Layouts follow the formula of cuFFT's "advanced data layout"."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

INVALID_PLAN, INVALID_TYPE, INVALID_VALUE, INVALID_SIZE = 1, 3, 4, 8
TYPES = {"C2C": 0x29, "R2C": 0x2A, "C2R": 0x2C, "Z2Z": 0x69, "D2Z": 0x6A, "Z2D": 0x6C}
DTYPES = {"R": np.float32, "C": np.complex64, "D": np.float64, "Z": np.complex128}


@pytest.fixture
def cufft(library):
    return library("libcufft.so.12")


def places(shape, embed, stride, distance):
    """The index in memory of each element of an array of batches."""
    batch, *index = np.indices(shape)
    return batch * distance + stride * np.ravel_multi_index(index, embed)


def default_layout(shape, is_padded):
    embed = (*shape[1:-1], shape[-1] // 2 * 2 + 2 if is_padded else shape[-1])
    return embed, 1, int(np.prod(embed))


def example(kind, shape, direction):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    axes, length = range(1, len(shape)), np.prod(shape[1:])
    if kind[0] in "RD":
        return x.real, np.fft.rfftn(x.real, axes=axes)
    if kind[2] in "RD":
        return np.fft.rfftn(x.real, axes=axes), x.real * length
    return x, np.fft.fftn(x, axes=axes) if direction < 0 else np.fft.ifftn(x, axes=axes) * length


def case(name, kind, shape, layouts=None, direction=-1, in_place=False):
    return pytest.param(kind, shape, layouts, direction, in_place, id=name)


@pytest.mark.parametrize(
    ("kind", "shape", "layouts", "direction", "in_place"),
    [
        case("batches", "C2C", (3, 64)),
        case("one point", "C2C", (1, 1)),
        case("inverse of a prime length", "Z2Z", (1, 17), direction=1, in_place=True),
        case("three axes", "C2C", (1, 2, 3, 4), direction=1),
        case("real", "R2C", (2, 15)),
        case("real in place", "D2Z", (2, 3, 8), in_place=True),
        case("back to real", "Z2D", (1, 4, 7)),
        case("back to real in place", "C2R", (3, 10), in_place=True),
        case("in place, in slices", "C2R", (49152, 10), in_place=True),
        case("columns", "C2C", (5, 8), [((8,), 5, 1), ((8,), 6, 1)]),
        case("inside larger arrays", "C2C", (2, 3, 4), [((4, 6), 2, 50), ((3, 5), 3, 47)]),
        case("overlapping frames", "R2C", (6, 16), [((16,), 1, 4), ((9,), 1, 9)]),
    ],
)
def test_transforms(cuda, cufft, kind, shape, layouts, direction, in_place):
    x, y = example(kind, shape, direction)
    source, target = layouts or [
        default_layout(a.shape, in_place and np.isrealobj(a)) for a in (x, y)
    ]
    x_at, y_at = places(x.shape, *source), places(y.shape, *target)

    before = np.full(x_at.max() + 1000, 7, DTYPES[kind[0]])
    before[x_at] = x
    if np.unique(x_at).size < x.size:
        y = np.fft.rfft(before[x_at])
    expected = np.full(y_at.max() + 400, 9, DTYPES[kind[2]])
    input = cuda.upload(before)
    output = input if in_place else cuda.upload(expected)

    n, *embeds = (np.array(v, np.int32) for v in (shape[1:], source[0], target[0]))
    embeds = embeds if layouts else [None, None]
    sides = embeds[0], *source[1:], embeds[1], *target[1:]
    plan = cufft.get("cufftPlanMany", n.size, n, *sides, TYPES[kind], shape[0])
    getattr(cufft, f"cufftExec{kind}")(plan, input, output, direction)

    found = cuda.download(output, expected.size, expected.dtype)
    expected[y_at] = y
    compared = y_at if in_place else slice(None)  # gaps must be left alone
    tolerance = 20 * np.finfo(expected.dtype).eps * np.abs(y).max()
    assert_allclose(found[compared], expected[compared], rtol=0, atol=tolerance)
    cufft.cufftDestroy(plan)


def test_misuse(cuda, cufft):
    out = np.zeros(1)
    cufft.cufftPlan1d(out, 0, TYPES["C2C"], 1, result=INVALID_SIZE)
    cufft.cufftPlan3d(out, 2**30, 2**30, 2**30, TYPES["C2C"], result=INVALID_SIZE)
    cufft.cufftPlan1d(out, 8, 1, 1, result=INVALID_TYPE)

    plan = cufft.get("cufftPlan2d", 4, 4, TYPES["C2C"])
    small = cuda.upload(np.zeros(15, np.complex64))
    cufft.cufftExecC2C(plan, small, small, -1, result=INVALID_VALUE)
    cufft.cufftExecZ2Z(plan, small, small, -1, result=INVALID_PLAN)
    cufft.cufftDestroy(plan)
    cufft.cufftDestroy(plan, result=INVALID_PLAN)
