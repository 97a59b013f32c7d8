"""BLER curves: `sweep` runs a link at several SNRs and gives a `Curve`.

The work at each SNR is a fixed series of chunks, each with a seed of its own, and stops after the
first chunk that brings enough errors. A curve is thus the same whether it was run in one go,
resumed from its file, or spread over a cluster.
"""

from __future__ import annotations

import itertools
import json
import math
import os
import pickle
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from balun._core import Error
from balun.nr._files import drafting
from balun.nr.channels import Channel
from balun.nr.config import Slot
from balun.nr.simulation import Link, Scenario, check_run
from balun.nr.tally import Tally

_FORMAT = 1
_FIRST_CHUNK, _USUAL_CHUNK = 128, 2048  # slots


@dataclass(frozen=True)
class Curve:
    snr_db: tuple[float, ...]
    tallies: tuple[Tally, ...]

    @property
    def bler(self) -> tuple[float, ...]:
        return tuple(tally.bler for tally in self.tallies)

    @property
    def throughput(self) -> tuple[float, ...]:
        return tuple(tally.throughput for tally in self.tallies)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Curve:
        """What a sweep's `checkpoint` holds so far."""
        done = _read(Path(path))[1]

        # Under other limits the same chunk may have run at several lengths. The longest counts.
        longest = {(chunk.snr_db, chunk.number): done[chunk] for chunk in sorted(done)}
        totals: dict[float, Tally] = {}
        for (snr_db, _), tally in longest.items():
            totals[snr_db] = totals.get(snr_db, Tally()) + tally
        return cls(tuple(totals), tuple(totals.values()))

    def plot(
        self, path: str | os.PathLike[str] | None = None, *, axes: Any = None, label: str = ""
    ) -> Any:
        """Draws BLER with its 95% intervals, and gives the Matplotlib axes for more curves.

        A point with no errors is a triangle at the top of its interval.
        """
        from matplotlib.figure import Figure

        axes = axes or Figure(layout="constrained").subplots()
        snr_db, bler = np.array(self.snr_db), np.array(self.bler)
        low, high = np.reshape([tally.bler_interval for tally in self.tallies], (-1, 2)).T
        seen = bler > 0

        reach = (bler - low)[seen], (high - bler)[seen]
        line = axes.errorbar(snr_db[seen], bler[seen], reach, fmt="o-", capsize=3, label=label)[0]
        axes.plot(snr_db[~seen], high[~seen], "v", color=line.get_color(), fillstyle="none")
        axes.set(yscale="log", xlabel="SNR at each antenna, dB", ylabel="BLER")
        axes.grid(True, which="both", alpha=0.3)
        if label:
            axes.legend()
        if path is not None:
            with drafting(Path(path)) as draft:
                axes.figure.savefig(draft, dpi=150, format=Path(path).suffix[1:] or "png")
        return axes

    def __str__(self) -> str:
        rows = [f"{'SNR, dB':>8}{'slots':>9}{'BLER':>10}{'95% interval':>22}{'throughput':>12}"]
        for snr_db, tally in zip(self.snr_db, self.tallies, strict=True):
            interval = "{:.2e} to {:.2e}".format(*tally.bler_interval)
            rates = f"{tally.bler:10.2e}{interval:>22}{tally.throughput:12.3f}"
            rows.append(f"{snr_db:8g}{tally.slots:9}{rates}")
        return "\n".join(rows)


# ---- The checkpoint


class _Chunk(NamedTuple):
    snr_db: float
    number: int
    slots: int


_Done = dict[_Chunk, Tally]
_Results = Generator[tuple[_Chunk, Tally], None, None]


def _read(path: Path) -> tuple[str, _Done]:
    try:
        document, done = json.loads(path.read_bytes()), {}
        if document["format"] > _FORMAT:
            raise Error(f"{path}: a later release of Balun wrote this sweep")
        for entry in document["chunks"]:
            snr_db, number = float(entry.pop("snr_db")), int(entry.pop("number"))
            tally = Tally(**{name: int(count) for name, count in entry.items()})
            done[_Chunk(snr_db, number, tally.slots)] = tally
        return document["scenario"], done
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise Error(f"{path}: is not the checkpoint of a sweep ({error!r})") from None


def _write(path: Path, identity: str, done: _Done) -> None:
    chunks = [chunk._asdict() | vars(tally) for chunk, tally in done.items()]
    text = json.dumps({"format": _FORMAT, "scenario": identity, "chunks": chunks})
    with drafting(path) as draft:
        draft.write(text.encode())


def _resume(path: Path, identity: str) -> _Done:
    if not path.exists():
        _write(path, identity, {})  # so that a bad path fails before the work, not after it
    saved, done = _read(path)
    if saved != identity:
        raise Error(
            f"{path}: is the checkpoint of a sweep with another link, receiver or seed; "
            "remove it or name another file"
        )
    return done


# ---- Chunks


@dataclass
class _Work:
    """Which chunks count, and which are still needed. `done` may hold others, which are kept."""

    snr_db: list[float]
    slots: int
    errors: int
    done: _Done

    def chunks(self, snr_db: float) -> Iterator[_Chunk]:
        """They start small, since a low SNR soon has its errors, and stay few in a long run."""
        number = planned = 0
        while planned < self.slots:
            size = max(_FIRST_CHUNK, min(planned, _USUAL_CHUNK), planned // 32)
            yield _Chunk(snr_db, number, min(size, self.slots - planned))
            number, planned = number + 1, planned + size

    def counted(self, snr_db: float) -> Tally:
        total = Tally()
        for chunk in self.chunks(snr_db):
            if total.first_errors >= self.errors or chunk not in self.done:
                break
            total += self.done[chunk]
        return total

    def needed(self, snr_db: float, most: int) -> list[_Chunk]:
        if self.counted(snr_db).first_errors >= self.errors:
            return []
        missing = (chunk for chunk in self.chunks(snr_db) if chunk not in self.done)
        return list(itertools.islice(missing, most))

    def share_done(self) -> float:
        tallies = map(self.counted, self.snr_db)
        shares = [max(t.first_errors / self.errors, t.slots / self.slots) for t in tallies]
        return float(np.minimum(shares, 1).mean())


def _run(link: Link, chunk: _Chunk, seed: int) -> Tally:
    snr_bits = int(np.float64(chunk.snr_db).view(np.uint64))
    return link.run(chunk.snr_db, chunk.slots, (seed, snr_bits, chunk.number))


def _run_here(scenario: Scenario, work: _Work, seed: int) -> _Results:
    link = None
    for snr_db in work.snr_db:
        while chunks := work.needed(snr_db, 1):
            link = link or Link(scenario)
            yield chunks[0], _run(link, chunks[0], seed)


_worker = threading.local()


def _run_in_worker(packed: bytes, chunk: _Chunk, seed: int) -> Tally:
    """Each thread of a worker keeps its link from one chunk to the next."""
    if getattr(_worker, "packed", None) != packed:
        _worker.link, _worker.packed = Link(pickle.loads(packed)), packed
    return _run(_worker.link, chunk, seed)


def _run_on_cluster(scenario: Scenario, work: _Work, seed: int, client: Any) -> _Results:
    """Runs ahead of what is known to be needed by as much as keeps every worker busy."""
    import cloudpickle  # unlike pickle, it takes steps that were defined in a notebook
    from distributed import wait

    packed = cloudpickle.dumps(scenario)
    futures: dict[_Chunk, Any] = {}
    try:
        while open_snrs := [snr_db for snr_db in work.snr_db if work.needed(snr_db, 1)]:
            ahead = math.ceil(2 * max(1, sum(client.nthreads().values())) / len(open_snrs))
            wanted = [chunk for snr_db in open_snrs for chunk in work.needed(snr_db, ahead)]
            futures = {
                chunk: futures.get(chunk)
                or client.submit(
                    _run_in_worker, packed, chunk, seed, pure=False, priority=-chunk.number
                )
                for chunk in wanted
            }

            done = wait(list(futures.values()), return_when="FIRST_COMPLETED").done
            yield from ((c, future.result()) for c, future in futures.items() if future in done)
    finally:
        client.cancel(list(futures.values()))


def sweep(
    config: Slot,
    channel: Channel | str,
    snr_db: Iterable[float],
    *,
    slots: int = 10_000,
    errors: int = 100,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    client: Any = None,
    progress: bool = True,
    **options: Any,
) -> Curve:
    """Runs each SNR until it has `errors` block errors or `slots` slots.

    `options` are the fields of `Scenario`, such as `antennas` and `steps`; `transmissions` is 1
    unless given. With a `checkpoint`, the same call goes on where it stopped, as does one with more
    SNRs, slots or errors. `client` is a `dask.distributed.Client`.
    """
    from tqdm.auto import tqdm

    snrs = sorted({float(snr) + 0.0 for snr in snr_db})
    if not snrs:
        raise Error("snr_db: got none")
    for snr in snrs:
        check_run(snr, slots, seed)
    if errors < 1:
        raise Error(f"errors: got {errors}, need at least 1")

    scenario = Scenario.of(config, channel, **{"transmissions": 1} | options)
    identity = f"{scenario.digest()}-{seed}" if checkpoint else ""
    work = _Work(snrs, slots, errors, _resume(Path(checkpoint), identity) if checkpoint else {})
    if client is None:
        results = _run_here(scenario, work, seed)
    else:
        results = _run_on_cluster(scenario, work, seed, client)

    layout = "{percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    bar = tqdm(total=1, initial=work.share_done(), bar_format=layout, disable=not progress)
    with bar, closing(results):
        for chunk, tally in results:
            work.done[chunk] = tally
            if checkpoint:
                _write(Path(checkpoint), identity, work.done)

            so_far = work.counted(chunk.snr_db)
            bar.n = work.share_done()
            bar.set_postfix_str(f"{chunk.snr_db:g} dB: BLER {so_far.bler:.2e} of {so_far.blocks}")

    return Curve(tuple(snrs), tuple(map(work.counted, snrs)))
