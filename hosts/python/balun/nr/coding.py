"""The channel coding of PUSCH and PDSCH by itself, on NumPy arrays. See `docs/nr-coding.md`."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from balun import _core
from balun._core import Error
from balun._forks import lock_for
from balun._info import Device
from balun._nvrtc import device_name


class Segmentation(NamedTuple):
    """The code blocks of a transport block: TS 38.212 5.2.2."""

    payload_bits: int  # A
    crc_bits: int
    base_graph: int
    blocks: int  # C
    block_bits: int  # K', with CRCs and without fillers
    lifting_size: int  # Z
    filler_bits: int
    codeword_bits: int  # N


@dataclass(frozen=True)
class Code:
    """One transmission of a word. `dataclasses.replace(code, rv=2)` gives another."""

    segmentation: Segmentation
    coded_bits: int  # G
    bits_per_symbol: int = 1  # 1 leaves the order of the bits as it is
    layers: int = 1
    rv: int = 0
    lbrm_bits: int = 0  # TBS_LBRM, or 0 for the full buffer
    c_init: int | None = None  # of the scrambler, or None for no scrambling

    def __post_init__(self) -> None:
        if self.c_init is not None and not 0 <= self.c_init < 2**31:
            raise Error(f"c_init is {self.c_init}, need 0 to 2**31 - 1 (TS 38.211 5.2.1)")


def transport_block(bits: int, coded_bits: int, rate: float | None = None, **fields: Any) -> Code:
    """A word with CRCs and segmentation. The target `rate` picks the base graph, and is by default
    the actual one. `fields` are those of `Code`."""
    rate = min(bits / max(coded_bits, 1), 1.0) if rate is None else rate
    return Code(Segmentation(*_core.coding_segment(bits, rate, -1)), coded_bits, **fields)


def code_block(bits: int, coded_bits: int, base_graph: int | None = None, **fields: Any) -> Code:
    """A bare LDPC word of 8 to 8,448 bits, with no CRC."""
    if base_graph not in (None, 1, 2):
        raise Error(f"the base graph is {base_graph}, need 1 or 2")
    numbers = _core.coding_segment(bits, bits / max(coded_bits, 1), base_graph or 0)
    return Code(Segmentation(*numbers), coded_bits, **fields)


class Decoded(NamedTuple):
    """All but `bits` have one element for each word."""

    bits: NDArray[np.uint8]
    crc_ok: NDArray[np.bool_]  # never true of a bare code block
    iterations: NDArray[np.int32]  # the most that any of its code blocks took
    failed_blocks: NDArray[np.int32]


class Codec:
    """An encoder and a decoder for every code, and the soft bits of the words decoded last."""

    def __init__(self, device: str | Device | None = None) -> None:
        self._codec = _core.coding_open(device_name(device))
        self._lock = lock_for(self)

    def encode(self, code: Code, bits: ArrayLike) -> NDArray[np.uint8]:
        """From zeros and ones [..., A] to coded bits [..., G]."""
        given = _words("bits", bits, code.segmentation.payload_bits)
        if ((given != 0) & (given != 1)).any():
            raise Error("bits must be 0 or 1")
        coded = np.empty((*given.shape[:-1], max(code.coded_bits, 0)), np.uint8)
        self._run(code, (0, False, False), np.ascontiguousarray(given, np.uint8), coded, None)
        return coded

    def decode(
        self,
        code: Code,
        llr: ArrayLike,
        *,
        iterations: int = 10,
        early_stop: bool = True,
        combine: bool = False,
    ) -> Decoded:
        """From log P(0)/P(1) [..., G], at its true scale, to bits [..., A].

        With `combine`, the words are further transmissions of those of the last call.
        """
        if iterations < 1:
            raise Error(f"got {iterations} iterations, need at least 1")
        with np.errstate(over="ignore"):
            given = np.ascontiguousarray(_words("llr", llr, code.coded_bits), np.float32)
        bits = np.empty((*given.shape[:-1], code.segmentation.payload_bits), np.uint8)
        outcomes = np.empty((*given.shape[:-1], 4), np.int32)
        self._run(code, (iterations, early_stop, combine), given, bits, outcomes)
        return Decoded(bits, outcomes[..., 0] != 0, outcomes[..., 1], outcomes[..., 2])

    def _run(
        self,
        code: Code,
        decoding: tuple[int, bool, bool],
        source: NDArray[Any],
        result: NDArray[np.uint8],
        outcomes: NDArray[np.int32] | None,
    ) -> None:
        c_init = -1 if code.c_init is None else code.c_init
        modulation = (code.coded_bits, code.bits_per_symbol, code.layers)
        how = (code.segmentation, *modulation, code.rv, code.lbrm_bits, c_init, *decoding)
        count = int(np.prod(source.shape[:-1]))
        last = None if outcomes is None else outcomes.ctypes.data
        with self._lock:
            _core.coding_run(self._codec, how, count, source.ctypes.data, result.ctypes.data, last)


def _words(name: str, given: ArrayLike, length: int) -> NDArray[Any]:
    words = np.asarray(given)
    if words.shape[-1:] != (length,) or words.dtype.kind in "cOSU":
        raise Error(f"{name} is {words.dtype} {list(words.shape)}, need real [..., {length}]")
    return words


@functools.cache
def _shared_codec(device: str | None) -> Codec:
    return Codec(device)


def encode(code: Code, bits: ArrayLike, *, device: str | Device | None = None) -> NDArray[np.uint8]:
    """From zeros and ones [..., A] to coded bits [..., G]."""
    return _shared_codec(device_name(device)).encode(code, bits)


def decode(
    code: Code,
    llr: ArrayLike,
    *,
    iterations: int = 10,
    early_stop: bool = True,
    device: str | Device | None = None,
) -> Decoded:
    """From log P(0)/P(1) [..., G], at its true scale, to bits [..., A]."""
    codec = _shared_codec(device_name(device))
    return codec.decode(code, llr, iterations=iterations, early_stop=early_stop)
