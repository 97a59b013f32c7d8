"""Configurations and bounds, as dataclasses and as JSON.

The classes only hold values: the library checks them and works out what follows. A field that is
None follows from the others, as `docs/nr.md` says. Names and defaults are Sionna's, where it has
the field.
"""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from balun import _core
from balun._core import Error


@dataclass(frozen=True, kw_only=True)
class Carrier:
    n_cell_id: int = 1
    subcarrier_spacing: int = 15
    cyclic_prefix: str = "normal"
    n_size_grid: int | None = None
    n_start_grid: int = 0
    slot_number: int = 0
    frame_number: int = 0


@dataclass(frozen=True, kw_only=True)
class Dmrs:
    config_type: int = 1
    length: int = 1
    additional_position: int = 0
    type_a_position: int = 2
    num_cdm_groups_without_data: int = 2
    dmrs_port_set: Sequence[int] = ()
    n_id: int | Sequence[int] | None = None
    n_scid: int = 0
    hopping: str = "neither"
    symbols: Sequence[int] = ()


@dataclass(frozen=True, kw_only=True)
class Tb:
    mcs_index: int | None = None
    mcs_table: int = 1
    num_bits_per_symbol: int | None = None
    target_code_rate: float | None = None
    pi2_bpsk: bool = False
    size: int | None = None
    n_id: int | None = None
    overhead: int = 0
    tb_scaling: float = 1.0
    lbrm: bool | None = None
    lbrm_layers: int = 4
    lbrm_bits_per_symbol: int | None = None
    lbrm_n_prb: int | None = None


@dataclass(frozen=True, kw_only=True)
class Harq:
    process: int | None = None
    rv: int = 0
    ndi: int | None = None
    new_data: bool | None = None


_GROUPS = {"carrier": Carrier, "dmrs": Dmrs, "tb": Tb, "harq": Harq}
_GROUP_OF = {f.name: name for name, group in _GROUPS.items() for f in dataclasses.fields(group)}
del _GROUP_OF["n_id"]  # two groups have one


class Grant(NamedTuple):
    """What follows from a configuration. `prb_start` counts from the start of the grid."""

    grid_n_prb: int
    prb_start: int
    n_prb: int
    n_antenna_ports: int
    bits_per_symbol: int
    code_rate: float
    tb_size: int
    tb_size_lbrm: int
    coded_bits: int
    scrambler_seed: int
    dmrs_symbols: tuple[int, ...]
    dmrs_ports: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Config:
    """One transport block of one UE in one slot: a `Pusch` or a `Pdsch`.

    An illegal one raises `balun.Error` with the field and the clause. `carrier`, `dmrs`, `tb` and
    `harq` may be given as dictionaries.
    """

    channel: ClassVar[str]

    cell: int = 0
    carrier: Carrier = Carrier()
    n_start_bwp: int | None = None
    n_size_bwp: int | None = None
    prb_start: int = 0
    n_prb: int | None = None
    mapping_type: str = "A"
    symbol_allocation: Sequence[int] = (0, 14)
    n_rnti: int = 1
    num_layers: int = 1
    num_antenna_ports: int | None = None
    precoding: str = "non-codebook"
    tpmi: int = 0
    precoding_matrix: Any = None  # complex [port, layer]
    transform_precoding: bool = False
    dmrs: Dmrs = Dmrs()
    tb: Tb = Tb()
    harq: Harq = Harq()

    grant: Grant = field(init=False, repr=False, compare=False)
    _packed: bytes = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        paths: dict[str, Any] = {"channel": self.channel}
        values = vars(self)
        for name, value in values.items():
            if name in _GROUPS:
                values[name] = self._freeze_group(name, value)
                paths.update({f"{name}.{key}": v for key, v in vars(values[name]).items()})
            elif name == "precoding_matrix" and value is not None:
                values[name], paths[name] = self._freeze_matrix(value)
            else:
                values[name] = paths[name] = _freeze(value)

        values["_packed"] = _core.nr_pack(paths)
        values["grant"] = Grant(*_core.nr_grant(self._packed))

    def _freeze_group(self, name: str, given: Any) -> Any:
        group = _GROUPS[name]
        values = vars(given) if isinstance(given, group) else given
        if not isinstance(values, Mapping):
            raise Error(f"{name}: expected a {group.__name__} or a dictionary, not {given!r}")
        if values is given:
            _refuse_unknown(self.channel, (f"{name}.{key}" for key in values))
        return group(**{key: _freeze(value) for key, value in values.items() if value is not None})

    def _freeze_matrix(self, given: Any) -> tuple[Any, Any]:
        """The matrix as tuples of complex numbers, and of pairs. It may be given as either."""
        try:
            matrix = np.array(given, np.complex128)
        except (TypeError, ValueError):
            matrix = np.empty(0, np.complex128)
        if matrix.ndim == 3 and matrix.shape[2] == 2:
            matrix = matrix[..., 0] + 1j * matrix[..., 1]
        if matrix.ndim != 2 or matrix.shape[1] != self.num_layers:
            shape = f"[num_antenna_ports, {self.num_layers}]"
            raise Error(f"{self.channel}.precoding_matrix: expected complex numbers {shape}")
        return _freeze(matrix), _freeze(np.stack([matrix.real, matrix.imag], -1))

    @property
    def tb_size(self) -> int:
        """The payload's length in bits."""
        return self.grant.tb_size

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, in whichever group: `replace(slot_number=3, rv=2)`.

        A dictionary changes part of a group: `replace(dmrs={"n_id": 7})`.
        """
        if "n_id" in changes:
            raise Error('n_id: both dmrs and tb have one, so write dmrs={"n_id": ...} or tb={...}')

        merged: dict[str, Any] = {}
        for name, value in changes.items():
            if name in _GROUP_OF:
                name, value = _GROUP_OF[name], {name: value}
            if name in _GROUPS and isinstance(value, Mapping):
                before = merged.get(name, getattr(self, name))
                value = {**(before if isinstance(before, Mapping) else vars(before)), **value}
            merged[name] = value
        return dataclasses.replace(self, **merged)


@dataclass(frozen=True, kw_only=True)
class Pusch(Config):
    channel = "pusch"


@dataclass(frozen=True, kw_only=True)
class Pdsch(Config):
    channel = "pdsch"


#: What stands for the configurations of one slot: one, several, a JSON file or its contents.
Slot: TypeAlias = "Config | Sequence[Config] | Mapping[str, Any] | str | os.PathLike[str]"


def _freeze(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return tuple(map(_freeze, value)) if isinstance(value, list | tuple | range) else value


def _refuse_unknown(channel: str, paths: Iterable[str]) -> None:
    _core.nr_pack({"channel": channel, **dict.fromkeys(paths)})


def as_list(slot: Slot) -> list[Config]:
    if isinstance(slot, Config):
        return [slot]
    return load(slot) if isinstance(slot, Mapping | str | os.PathLike) else list(slot)


def pack(configs: Iterable[Config]) -> bytes:
    """The configurations as an array of C structs."""
    return b"".join([config._packed for config in configs])


# ---- JSON

_MOST_BYTES = 16 << 20
_MOST_UES = 275  # in a cell: BALUN_NR_MAX_UES


def load(source: Mapping[str, Any] | str | os.PathLike[str]) -> list[Config]:
    """The configurations in a JSON file, or in its parsed contents."""
    if isinstance(source, Mapping):
        return list(_read_slot(source))
    try:
        with open(source, "rb") as file:
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            raise Error(f"has more than {_MOST_BYTES >> 20} MiB, the limit for this file")
        return list(_read_slot(json.loads(text, object_pairs_hook=_without_repeats)))
    except (Error, ValueError, RecursionError) as error:
        raise Error(f"{os.fspath(source)}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise Error(f"{key}: is given twice")
        result[key] = value
    return result


def _object(value: Any, name: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise Error(f"{name}: expected an object")
    return value


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _read_slot(document: Any) -> Iterator[Config]:
    cells = [document]
    if "cells" in _object(document, "the slot"):
        for key in document.keys() - {"cells"}:
            raise Error(f"{key}: belongs inside one of the cells")
        cells = list(_listed(document["cells"]))

    for number, cell in enumerate(cells):
        for key in _object(cell, "a cell").keys() - {"carrier", "pusch", "pdsch"}:
            raise Error(f"{key}: there is no such field; expected carrier, pusch or pdsch")
        if ("pusch" in cell) == ("pdsch" in cell):
            raise Error("a cell has either pusch or pdsch")

        kind = Pusch if "pusch" in cell else Pdsch
        ues = _listed(cell[kind.channel])
        if len(ues) > _MOST_UES:
            raise Error(f"a cell has at most {_MOST_UES} UEs")
        for ue in ues:
            for key in _object(ue, kind.channel):
                if key in ("cell", "channel", "carrier") or "." in key:
                    raise Error(f"{kind.channel}.{key}: there is no such field")
            _refuse_unknown(kind.channel, ue.keys() - _GROUPS.keys())
            given = {key: value for key, value in ue.items() if value is not None or key in _GROUPS}
            yield kind(cell=number, carrier=cell.get("carrier", Carrier()), **given)


def _changed(value: Any) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    return {
        f.name: _changed(item) if dataclasses.is_dataclass(item) else item
        for f in dataclasses.fields(value)
        if f.init and (item := getattr(value, f.name)) != f.default
    }


def to_json(slot: Slot) -> str:
    """The text of a file that `load` and the command line read. It lists UEs cell by cell."""
    configs = as_list(slot)
    cells: list[dict[str, Any]] = [{} for _ in range(1 + max(c.cell for c in configs))]
    for config in configs:
        values, cell = _changed(config), cells[config.cell]
        values.pop("cell", None)
        carrier = values.pop("carrier", {})
        if cell.setdefault("carrier", carrier) != carrier:
            raise Error(f"carrier: the UEs of cell {config.cell} must have the same one")
        cell.setdefault(config.channel, []).append(values)

    cells = [cell or {configs[0].channel: []} for cell in cells]
    document = cells[0] if len(cells) == 1 else {"cells": cells}
    return json.dumps(document, indent=2, default=lambda z: [z.real, z.imag])


# ---- Bounds


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """All that the shapes of a receiver or transmitter depend on. Any slot within them runs."""

    cells: int = 1
    antennas: int = 4  # of a receiver, or the ports of a transmitter
    n_prb: int = 273  # of the grid
    ues: int = 1  # in each cell
    layers: int = 1  # on any one PRB, over all UEs
    streams: int = 0  # layers of all the UEs of a cell together; 0 for as many as there can be
    dmrs_symbols: int = 4
    bits_per_symbol: int = 8
    transform_precoding: bool = False  # whether a UE may use it
    float16: bool = False  # grids are float16 [..., 2], not complex64
    harq_processes: int = 0  # that keep soft bits at one time, over all cells and UEs
    iterations: int = 10
    early_stop: bool = True

    def __post_init__(self) -> None:
        if self.streams == 0:
            object.__setattr__(self, "streams", _core.nr_most_streams(self.astuple()))
        _core.nr_layout(self.astuple())

    @classmethod
    def of(cls, *slots: Slot, **changes: Any) -> Bounds:
        """The tightest bounds that hold each of the slots, but for `changes`.

        `antennas` is the transmitter's number of ports, so a receiver gives its own.
        """
        values = (0,) * len(dataclasses.fields(cls))
        for slot in slots:
            values = _core.nr_widen(values, pack(as_list(slot)))
        return cls.from_tuple(values).replace(**changes)

    @classmethod
    def from_tuple(cls, values: Sequence[int]) -> Bounds:
        fields = dataclasses.fields(cls)
        typed: dict[str, Any] = {
            f.name: bool(value) if f.type == "bool" else value
            for f, value in zip(fields, values, strict=True)
        }
        return cls(**typed)

    def astuple(self) -> tuple[int, ...]:
        return tuple(vars(self).values())

    def replace(self, **changes: Any) -> Bounds:
        """A copy with changes. New `ues` or `layers` bring as many streams as they can have."""
        if changes.keys() & {"ues", "layers"}:
            changes.setdefault("streams", 0)
        return dataclasses.replace(self, **changes)

    @property
    def grid_shape(self) -> tuple[int, ...]:
        """[cell, antenna, symbol, subcarrier], and for float16 [real, imaginary]."""
        return (self.cells, self.antennas, 14, 12 * self.n_prb) + (2,) * self.float16

    @property
    def grid_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float16 if self.float16 else np.complex64)
