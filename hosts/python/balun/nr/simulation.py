"""A link from payload to CRC: transmitter, channel, noise and the real receiver, with HARQ.

Slots run in batches, as the cells of one launch. Each cell is a HARQ process of its own, which
repeats its block until it passes, and every slot meets an independent fade. Grids, channels and
noise never leave the device.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import itertools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jax import Array

import balun
from balun._core import Error
from balun._trace import whole_text
from balun.nr import channels, frc, inner, ofdm, plan
from balun.nr.channels import Channel
from balun.nr.channels.base import require_one_of
from balun.nr.config import Bounds, Config, Harq, Slot, as_list, to_json
from balun.nr.receiver import Receiver
from balun.nr.results import Reception
from balun.nr.tally import Tally
from balun.nr.transmitter import Transmitter

DOMAINS = ("auto", "frequency", "time")

_REDUNDANCY_VERSIONS = (0, 2, 3, 1)  # TS 38.104 table 8.2.1.1-1
_SNR_RANGE_DB = 150

# The frequency domain has no interference between symbols or subcarriers. It serves where that
# would add less than this to the noise, which is 0.2 dB.
_NEGLIGIBLE = 0.05


@dataclass(frozen=True)
class Scenario:
    """All of a link but its SNR."""

    config: Config
    channel: Channel
    antennas: int = 2  # that receive
    steps: inner.Steps | None = None
    transmissions: int = 4  # of a block, at most
    iterations: int = Bounds.iterations
    domain: str = "auto"
    batch: int | None = None  # slots in a launch; by default as suits the device
    device: str | None = None

    def __post_init__(self) -> None:
        require_one_of("domain", self.domain, DOMAINS)
        if not 1 <= self.transmissions <= 32:
            raise Error(f"transmissions: got {self.transmissions}, need 1 to 32")
        self.bounds(1 if self.batch is None else self.batch)
        self.channel.profile()
        if not np.isfinite(jax.tree.leaves(self.channel)).all():
            raise Error(f"channel: got {self.channel}, need finite numbers")

    @classmethod
    def of(cls, config: Slot, channel: Channel | str, **options: Any) -> Scenario:
        """`config` may also be the name of a reference channel or a file, and `channel` a name."""
        is_name = isinstance(config, str) and config.strip().upper().startswith("G-FR")
        configs = [frc.named(str(config))] if is_name else as_list(config)
        if len(configs) != 1:
            raise Error(f"config: got {len(configs)} UEs, and a link has one")

        model = channels.named(channel) if isinstance(channel, str) else channel
        return cls(configs[0].replace(cell=0), model, **options)

    @property
    def numerology(self) -> ofdm.Numerology:
        carrier = self.config.carrier
        return ofdm.Numerology(
            self.config.grant.grid_n_prb, carrier.subcarrier_spacing, carrier.slot_number
        )

    def bounds(self, cells: int) -> Bounds:
        """The receiver's."""
        return Bounds.of(
            self.config,
            cells=cells,
            antennas=self.antennas,
            harq_processes=cells,
            iterations=self.iterations,
        )

    def settled(self, snr_db: float) -> Scenario:
        """With the domain chosen that is right at this SNR."""
        if self.domain != "auto":
            return self
        is_clean = self.channel.leakage(self.numerology) < _NEGLIGIBLE * _noise_power(snr_db)
        return dataclasses.replace(self, domain="frequency" if is_clean else "time")

    def digest(self) -> str:
        """The same for two scenarios only if they compute the same, the user's steps included."""
        bounds = self.bounds(1)
        receive = functools.partial(inner.receive, bounds, steps=self.steps)
        grid = jax.ShapeDtypeStruct(bounds.grid_shape, bounds.grid_dtype)
        erased = np.zeros((1, ofdm.SYMBOLS, bounds.n_prb), bool)
        program = whole_text(jax.jit(receive), grid, plan.make(bounds, self.config), erased)

        numbers, model = jax.tree.flatten(self.channel)
        link = to_json(self.config), model, [float(number) for number in numbers], self.domain
        digest = hashlib.sha256(repr((link, self.transmissions, self.iterations, program)).encode())
        for weights in self.steps.weights if self.steps else []:
            digest.update(np.asarray(weights).tobytes())
        return digest.hexdigest()


def check_run(snr_db: float, slots: int, seed: int | Sequence[int]) -> None:
    """Refuses what `Link.run` would, which need not wait for a link to be compiled."""
    if not abs(snr_db) <= _SNR_RANGE_DB:
        raise Error(f"snr_db: got {snr_db}, need -{_SNR_RANGE_DB} to {_SNR_RANGE_DB}")
    if not isinstance(slots, Integral) or slots < 1:
        raise Error(f"slots: got {slots}, need an integer from 1 on")
    words = seed if isinstance(seed, Sequence) else [seed]
    if not all(isinstance(word, Integral) and word >= 0 for word in words):
        raise Error(f"seed: got {seed}, need an integer from 0 on")


def _noise_power(snr_db: float) -> float:
    return float(10 ** (-snr_db / 10))


def _propagate(
    numerology: ofdm.Numerology,
    antennas: int,
    domain: str,
    channel: Channel,
    sent: Array,
    words: Array,
    noise_power: Array,
) -> Array:
    """[cell, port, 14, subcarrier] to [cell, antenna, 14, subcarrier]; `words` make the key."""
    fade_key, noise_key = jax.random.split(jax.random.wrap_key_data(words, impl="threefry2x32"))

    def through_fade(key: Array, grid: Array) -> Array:
        fading = channel.draw(key, antennas, len(grid))
        if domain == "frequency":
            return fading.on_grid(grid, numerology)
        samples = fading.on_samples(ofdm.modulate(grid, numerology), numerology)
        return ofdm.demodulate(samples, numerology)

    received = jax.vmap(through_fade)(jax.random.split(fade_key, len(sent)), sent)
    return received + channels.noise(noise_key, received.shape, noise_power)


def _default_batch(scenario: Scenario) -> int:
    """Enough to fill the device; on a CPU, few enough for its caches."""
    device = scenario.device or os.environ.get("BALUN_DEVICE") or balun.devices()[0].name
    work, most = (1024, 32) if device == "cpu" else (65536, 256)
    return min(max(work // (scenario.antennas * scenario.config.grant.grid_n_prb), 2), most)


@dataclass
class _Block:
    payload: bytes
    transmissions: int = 0  # so far


class Link:
    """A scenario, compiled. One thread at a time may run it."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.batch = scenario.batch or _default_batch(scenario)
        config, device = scenario.config, scenario.device

        bounds = Bounds.of(config, cells=self.batch, harq_processes=0)
        self.transmitter = Transmitter(bounds, device=device)
        self.receiver = Receiver(scenario.bounds(self.batch), steps=scenario.steps, device=device)
        self._propagate = balun.jit(_propagate, device=device, static_argnums=(0, 1, 2))

        self._power = float(np.sum(plan.make(bounds, config).precoding.view(np.float32) ** 2))
        self._configs = [self._series(cell) for cell in range(self.batch)]

    def _series(self, cell: int) -> list[Config]:
        """The configuration of each transmission of a block."""
        count = self.scenario.transmissions
        versions = itertools.islice(itertools.cycle(_REDUNDANCY_VERSIONS), count)
        harqs = [
            Harq(process=0 if count > 1 else None, rv=rv, new_data=number == 0)
            for number, rv in enumerate(versions)
        ]
        return [self.scenario.config.replace(cell=cell, harq=harq) for harq in harqs]

    def run(
        self,
        snr_db: float,
        slots: int,
        seed: int | Sequence[int] = 0,
        channel: Channel | None = None,
    ) -> Tally:
        """Runs exactly so many slots, through the scenario's channel unless given another."""
        check_run(snr_db, slots, seed)
        scenario = dataclasses.replace(self.scenario, channel=channel or self.scenario.channel)
        scenario = scenario.settled(snr_db)
        fixed = scenario.numerology, scenario.antennas, scenario.domain
        noise_power = np.float32(self._power * _noise_power(snr_db))
        rng = np.random.default_rng(seed)

        counts: Counter[str] = Counter()
        blocks: dict[int, _Block] = {}  # by cell
        self.receiver.forget()
        while counts["slots"] < slots:
            self._start_blocks(blocks, slots - counts["slots"], rng)
            configs = [self._configs[cell][block.transmissions] for cell, block in blocks.items()]
            sent = self.transmitter(configs, [block.payload for block in blocks.values()])

            words = rng.integers(1 << 32, size=2, dtype=np.uint32)
            received = self._propagate(*fixed, scenario.channel, sent, words, noise_power)
            self._settle(blocks, self.receiver(configs, received), counts)
        return Tally(**counts)

    def _start_blocks(
        self, blocks: dict[int, _Block], slots_left: int, rng: np.random.Generator
    ) -> None:
        """Only blocks that have room for all their transmissions start, or else one at a time.

        To cut off a whole batch at the end would count its slots and miss its deliveries.
        """
        most, size = self.scenario.transmissions, self.scenario.config.tb_size // 8
        room = slots_left - sum(most - block.transmissions for block in blocks.values())
        idle = [cell for cell in range(self.batch) if cell not in blocks]
        for cell in idle[: max(room // most, 0 if blocks else 1)]:
            blocks[cell] = _Block(rng.bit_generator.random_raw(size // 8 + 1).tobytes()[:size])

    def _settle(self, blocks: dict[int, _Block], heard: Reception, counts: Counter[str]) -> None:
        """Counts one batch, and keeps only the blocks that must be sent again."""
        outcomes = zip(list(blocks.items()), heard.crc_ok.tolist(), strict=True)
        for row, ((cell, block), crc_ok) in enumerate(outcomes):
            is_right = crc_ok and heard.payload.startswith(block.payload, row * len(block.payload))
            block.transmissions += 1
            counts["slots"] += 1
            if block.transmissions == 1:
                counts["blocks"] += 1
                counts["first_errors"] += not is_right

            if crc_ok or block.transmissions == self.scenario.transmissions:
                counts["delivered" if is_right else "lost"] += 1
                counts["undetected"] += crc_ok and not is_right
                del blocks[cell]


def simulate(
    config: Slot,
    channel: Channel | str,
    snr_db: float,
    *,
    slots: int = 1000,
    seed: int = 0,
    **options: Any,
) -> Tally:
    """Throughput and BLER at one SNR, which is per receive antenna and summed over layers.

    `config` is one UE's, or the name of a reference channel. `options` are the fields of
    `Scenario`, such as `antennas` and `steps`.
    """
    check_run(snr_db, slots, seed)
    return Link(Scenario.of(config, channel, **options)).run(snr_db, slots, seed)
