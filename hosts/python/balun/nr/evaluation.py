"""`evaluate`: your filter, estimator or steps beside the built-in ones, in error and in time.

All meet the same fades and the same noise, and all run as compiled engines.
"""

from __future__ import annotations

import functools
import inspect
import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

import balun
from balun._core import Error
from balun.nr import filters, inner, learned, plan
from balun.nr._arrays import power
from balun.nr._files import drafting
from balun.nr.channels import Channel
from balun.nr.channels.base import require_one_of
from balun.nr.config import Bounds, Config, Pusch, Slot
from balun.nr.curves import Curve, sweep
from balun.nr.delay_domain import delay_domain
from balun.nr.inner import Steps
from balun.nr.receiver import Receiver
from balun.nr.simulation import Scenario
from balun.nr.training import Fades, Slots, Sounding
from balun.nr.training.losses import squared_error

FILTERS = ("weighted_threshold", "free_energy", "wiener_gains")
CLASSICAL = ("wiener", *FILTERS)
BUILT_IN = (*CLASSICAL, *learned.MODELS)

Timer = Callable[[], balun.Timing]

_AT_ONCE = 8  # soundings in a launch


def as_steps(candidate: Steps | Callable[..., Array] | str) -> Steps:
    """From a built-in's name, a filter (which has one argument) or an estimator (which has two)."""
    if isinstance(candidate, Steps):
        return candidate
    if isinstance(candidate, str):
        require_one_of("built-in", candidate, BUILT_IN)
        if candidate in learned.MODELS:
            return learned.load(candidate)
        return as_steps(getattr(filters, candidate)) if candidate in FILTERS else Steps()

    parameters = inspect.signature(candidate).parameters.values() if callable(candidate) else ()
    needed = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    if needed not in (1, 2):
        raise Error(
            "expected a filter f(profile), an estimator f(pilots, offsets) or Steps, "
            f"got {candidate!r}"
        )
    return Steps(estimator=delay_domain(candidate) if needed == 1 else candidate)


# ---- Error and time, each by itself


def _errors(steps: Steps, layers: int, weights: list[Array], soundings: Sounding) -> Array:
    def one(sounding: Sounding) -> Array:
        seen = sounding.pilots if layers > 1 else sounding.pilots._replace(is_shared=False)
        return squared_error(steps.with_weights(weights), sounding._replace(pilots=seen))

    return jax.vmap(one)(soundings)


@jax.jit
def _soundings(slots: Slots, seed: int, number: int) -> tuple[Sounding, Array]:
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), number), _AT_ONCE)
    soundings = jax.vmap(slots.sounding)(keys)
    return soundings, power(soundings.channel).sum()


class Nmse:
    """Measures estimators on the same slots. It compiles each once for each shape of slot."""

    def __init__(self, candidates: Mapping[str, Steps], device: str | None = None) -> None:
        self._candidates = candidates
        self._errors = {
            name: balun.jit(functools.partial(_errors, steps), device=device, static_argnums=0)
            for name, steps in candidates.items()
        }

    def __call__(self, slots: Slots, count: int, seed: int = 0) -> dict[str, float]:
        """In dB: all the error over all the channel's power, in at least `count` slots."""
        totals, signal = dict.fromkeys(self._candidates, 0.0), 0.0
        for number in range(-(-count // _AT_ONCE)):
            soundings, level = _soundings(slots, seed, number)
            signal += float(level)
            for name, steps in self._candidates.items():
                errors = self._errors[name](slots.bounds.layers, steps.weights, soundings)
                totals[name] += float(np.sum(errors))
        return {name: float(10 * np.log10(total / signal)) for name, total in totals.items()}


def _noise(bounds: Bounds) -> Any:
    parts = np.random.default_rng(0).standard_normal((*bounds.grid_shape, 2), np.float32)
    return parts.view(np.complex64)[..., 0]


def estimate_timer(steps: Steps, config: Config, bounds: Bounds, device: str | None) -> Timer:
    """Of one cell's DMRS, channel estimate and covariance."""

    def estimate(grid: Array, buffer: Array, erased: Array, weights: list[Array]) -> Any:
        cell = jax.tree.map(lambda x: x[0], plan.split(bounds, buffer))
        estimates = inner.estimate(bounds, grid, cell, erased, steps.with_weights(weights))
        return estimates.channel, estimates.covariance

    erased = np.zeros((14, bounds.n_prb), bool)
    arguments = _noise(bounds)[0], plan.fill(bounds, config), erased, steps.weights
    return functools.partial(
        balun.compile(estimate, *arguments, device=device).benchmark, *arguments
    )


def slot_timer(receiver: Receiver, config: Config) -> Timer:
    """From grid to CRC, on noise, which takes all the decoder's iterations."""
    arguments = receiver.inputs(config, _noise(receiver.bounds))
    return functools.partial(receiver.engine.benchmark, *arguments)


# ---- All together


@dataclass(frozen=True)
class Score:
    nmse_db: tuple[float, ...]  # at each SNR
    curve: Curve
    estimate_us: float
    slot_us: float
    receiver: Receiver


@dataclass(frozen=True)
class Report:
    snr_db: tuple[float, ...]
    scores: dict[str, Score]  # yours first

    @property
    def receiver(self) -> Receiver:
        """With your steps, for one cell: ready to run or to save."""
        return next(iter(self.scores.values())).receiver

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draws NMSE and BLER against SNR, and gives the Matplotlib figure."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(11, 4.5), layout="constrained")
        left, right = figure.subplots(1, 2)
        for name, score in self.scores.items():
            left.plot(self.snr_db, score.nmse_db, "o-", label=f"{name}, {score.estimate_us:.1f} µs")
            score.curve.plot(axes=right, label=f"{name}, {score.slot_us:.1f} µs")
        left.set(xlabel=right.get_xlabel(), ylabel="NMSE, dB")
        left.grid(True, alpha=0.3)
        left.legend()
        if path is not None:
            with drafting(Path(path)) as draft:
                figure.savefig(draft, format=Path(path).suffix[1:] or "png", dpi=150)
        return figure

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.plot().savefig(picture, format="png")
        return picture.getvalue()

    def __str__(self) -> str:
        width = 2 + max(map(len, self.scores))
        titles = "mean NMSE, dB", "mean BLER", "estimate, µs", "slot, µs"
        rows = [" " * width + "".join(f"{title:>15}" for title in titles)]
        for name, score in self.scores.items():
            errors = f"{np.mean(score.nmse_db):15.2f}{np.mean(score.curve.bler):15.3f}"
            rows.append(f"{name:{width}}{errors}{score.estimate_us:15.1f}{score.slot_us:15.1f}")
        return "\n".join(rows)


def _name_of(candidate: Any, taken: Sequence[str]) -> str:
    function = getattr(candidate, "func", candidate)
    name = candidate if isinstance(candidate, str) else getattr(function, "__name__", "")
    return name if name.isidentifier() and name not in taken else "yours"


def _check_picture(path: Path) -> None:
    """Failing after the measurements would lose them."""
    from matplotlib.backend_bases import FigureCanvasBase

    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise Error(f"plot: {path.parent} is not a folder that can be written")
    formats = FigureCanvasBase.get_supported_filetypes()
    if path.suffix and path.suffix[1:].lower() not in formats:
        raise Error(f"plot: got {path.name}, need one that ends in {', '.join(formats)}")


def evaluate(
    candidate: Steps | Callable[..., Array] | str,
    config: Slot | None = None,
    channel: Channel | str = "CDLC100-50",
    snr_db: Iterable[float] = range(-20, 11, 2),
    *,
    beside: Sequence[str] = CLASSICAL,
    slots: int = 200,
    seed: int = 0,
    plot: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> Report:
    """NMSE and BLER at each SNR, and latency, for a filter, an estimator or whole `Steps`.

    `config` is by default QPSK on 273 PRB at 30 kHz. `options` are the fields of `Scenario`, such
    as `device` and `antennas`, which is 4 unless given. `plot` names a picture to write.
    """
    if plot is not None:
        _check_picture(Path(plot))
    if config is None:
        config = Pusch(n_size_bwp=273).replace(subcarrier_spacing=30, mcs_index=1)
    options = {"antennas": 4, "transmissions": 1} | options
    scenario, snrs = Scenario.of(config, channel, **options), tuple(snr_db)
    config, bounds, device = scenario.config, scenario.bounds(1), scenario.device

    beside = [beside] if isinstance(beside, str) else beside
    candidates = {_name_of(candidate, beside): as_steps(candidate)}
    candidates |= {name: as_steps(name) for name in beside}
    swept: dict[str, Any] = {"slots": slots, "seed": seed, "progress": progress} | options
    curves = {
        name: sweep(config, channel, snrs, steps=steps, **swept)
        for name, steps in candidates.items()
    }
    snrs = next(iter(curves.values())).snr_db

    link = {"antennas": bounds.antennas, "ports": config.grant.n_antenna_ports, "seed": seed}
    spacing_khz = config.carrier.subcarrier_spacing
    fades = Fades.draw(scenario.channel, slots, spacing_khz=spacing_khz, **link)
    nmse = Nmse(candidates, device)
    errors = [nmse(Slots.of(config, fades, (snr, snr)), slots, seed) for snr in snrs]

    scores = {}
    for name, steps in candidates.items():
        receiver = Receiver(bounds, steps=steps, device=device)
        estimate_us = estimate_timer(steps, config, bounds, device)().device_us
        slot_us = slot_timer(receiver, config)().device_us
        nmse_db = tuple(at[name] for at in errors)
        scores[name] = Score(nmse_db, curves[name], estimate_us, slot_us, receiver)

    report = Report(snrs, scores)
    if plot is not None:
        report.plot(plot)
    return report
