"""The inner receiver's steps against their definitions, and together against known channels."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import balun
from balun import nr
from balun.nr import demapper, equalizer, filters, inner, mapping, modulation
from balun.nr.delay_domain import delay_domain
from balun.nr.equalizer import Equalized

BOUNDS = nr.Bounds(n_prb=40, ues=2, layers=2, dmrs_symbols=4)
SINGLE = nr.Bounds(n_prb=40, dmrs_symbols=2)
SPACING_HZ, SYMBOL_S = 30e3, 1e-3 / 28


def normal(rng, *shape):
    return (rng.standard_normal((*shape, 2)) @ [1, 1j] / 2**0.5).astype(np.complex64)


# ---- Steps


@pytest.mark.parametrize("antennas", [1, 4, 8])
def test_rblw_is_equation_17_of_chen_et_al(antennas):
    rng, n = np.random.default_rng(antennas), 12
    x = normal(rng, antennas, n, 1) + 0.5 * normal(rng, antennas, 1, 1) * normal(rng, n, 1)
    s = x[..., 0] @ x[..., 0].conj().T / n
    trace, of_square = np.trace(s).real, np.trace(s @ s).real
    spread = max(of_square - trace**2 / antennas, 1e-9)
    rho = min(((n - 2) / n * of_square + trace**2) / ((n + 2) * spread), 1)
    expected = (1 - rho) * s + rho * trace / antennas * np.eye(antennas)

    padded = np.pad(x, ((0, 0), (0, 5), (0, 0)))
    got = equalizer.rblw(padded, jnp.array([12.0]))[0]
    np.testing.assert_allclose(got, expected, atol=1e-5 * trace)


@pytest.mark.parametrize("antennas", [2, 4, 16])
def test_a_strong_interferer_does_not_raise_the_noise_floor(antennas):
    rng, prbs = np.random.default_rng(antennas), 50
    x = normal(rng, antennas, 24, prbs) + 30 * normal(rng, antennas, 1, 1) * normal(rng, 24, prbs)
    eigenvalues = np.linalg.eigvalsh(equalizer.rblw(x, jnp.full(prbs, 24.0)))
    assert 1 < eigenvalues[:, :-1].mean() < 2.5


@pytest.mark.parametrize(("antennas", "lanes"), [(1, 1), (4, 1), (2, 2), (8, 4)])
def test_mmse_irc_is_the_textbook_filter(antennas, lanes):
    rng = np.random.default_rng(lanes)
    h, y = normal(rng, antennas, lanes), normal(rng, antennas)
    root = normal(rng, antennas, 2 * antennas)
    covariance = root @ root.conj().T / 20

    w = h.conj().T @ np.linalg.inv(h @ h.conj().T + covariance)
    gain = np.diag(w @ h).real
    grid, channel = y.reshape(-1, 1, 1, 1), h.T.reshape(lanes, -1, 1, 1, 1)
    got = equalizer.mmse_irc(grid, channel, np.ones((lanes, 1, 1, 1)), covariance[None])
    np.testing.assert_allclose(got.symbols.ravel(), w @ y / gain, rtol=1e-3)
    np.testing.assert_allclose(got.sinr.ravel(), gain / (1 - gain), rtol=1e-3)


@pytest.mark.parametrize("bits", [2, 4, 6, 8])
def test_soft_bits_are_max_log_near_the_decision_and_never_more(bits):
    labels = np.arange(1 << bits, dtype=np.uint8)
    points = np.asarray(modulation.modulate(labels, bits, 0))
    x, sinr = normal(np.random.default_rng(bits), 500), 7.0
    distances = sinr * abs(x[:, None] - points) ** 2
    is_one = [(labels >> bit) & 1 == 1 for bit in range(bits)]
    exact = np.stack([distances[:, one].min(1) - distances[:, ~one].min(1) for one in is_one], -1)

    got = np.asarray(demapper.demap(Equalized(x, jnp.float32(sinr)), jnp.int32(bits), bits))
    is_near = abs(exact) < 8 * sinr * np.min(abs(points.real)) ** 2
    assert is_near.any(0).all()
    np.testing.assert_allclose(got[is_near], exact[is_near], atol=1e-4)
    assert (got * exact >= 0).all() and (abs(got) <= abs(exact) + 1e-4).all()


def test_filters_follow_their_definitions():
    rng, n = np.random.default_rng(0), np.arange(filters.BINS)
    power = (rng.exponential(size=n.size) + 300 * np.exp(-abs(n - 100) / 15)).astype(np.float32)
    profile = filters.DelayProfile(jnp.asarray(power), jnp.float32(1), jnp.float32(0.5))

    tau = min(range(n.size + 1), key=lambda tau: 2 * tau - power[:tau].sum(dtype=float))
    assert 100 < tau < 300
    np.testing.assert_array_equal(filters.free_energy(profile), n < tau)
    kept = power > 2.5 * np.exp(0.01 * n)
    np.testing.assert_array_equal(filters.weighted_threshold(profile), kept)


# ---- Together


def ue(bounds=BOUNDS, **fields):
    dmrs = {"additional_position": 1, **fields.pop("dmrs", {})}
    carrier = {"subcarrier_spacing": 30, "n_size_grid": bounds.n_prb}
    return nr.Pusch(carrier=carrier, dmrs=dmrs, tb={"mcs_index": 14}, **fields)


class Slot:
    """Random 16QAM from each UE, through three paths that are late by `delay_us`, with noise."""

    def __init__(self, bounds, configs, snr_db, delay_us=0.0, frequency_hz=0.0):
        rng, ports = np.random.default_rng(1), bounds.layers
        self.plan = nr.plan.make(bounds, configs)
        self.coded = rng.integers(16, size=(1, 14, 12 * bounds.n_prb, ports), dtype=np.uint8)
        sent = mapping.transmit_each(bounds, self.coded, self.plan)[0, :, :ports]

        delays_s = 1e-6 * (delay_us + np.array([-0.1, 0, 0.1]))
        paths = np.exp(-2j * np.pi * SPACING_HZ * np.outer(delays_s, range(12 * bounds.n_prb)))
        gains = normal(rng, bounds.ues, ports, bounds.antennas, 3)
        turn = np.exp(2j * np.pi * frequency_hz * SYMBOL_S * np.arange(14))[:, None]
        self.channel = (gains / abs(gains) / 3**0.5 @ paths)[..., None, :] * turn

        grid = np.einsum("upask,upsk->ask", self.channel, sent)
        self.grid = (grid + 10 ** (-snr_db / 20) * normal(rng, *grid.shape))[None]
        self.erased = np.zeros((1, 14, bounds.n_prb), bool)

    def run(self, receive):
        return receive(self.grid.astype(np.complex64), self.plan, self.erased)

    def bit_errors(self, llr, number=0):
        """The share of one UE's bits that are wrong or unknown."""
        plan = jax.tree.map(lambda x: x[0], self.plan)
        k = 12 * plan.prb_start[number] + np.arange(12 * plan.n_prb[number])
        is_data = (plan.data_mask[number][:, None] >> k % 12) & 1 == 1
        lanes = plan.first_lane[number] + np.arange(plan.n_layers[number])
        signs = 1 - 2.0 * (self.coded[0, ..., None] >> np.arange(4) & 1)
        return np.mean((signs * np.asarray(llr)[0, ..., :4])[:, k][is_data][:, lanes] <= 0)


@functools.cache
def compiled(bounds, device, weigh=None):
    steps = inner.Steps(estimator=delay_domain(weigh)) if weigh else inner.Steps()
    return balun.jit(functools.partial(inner.receive, bounds, steps=steps), device=device)


DOUBLE = {"length": 2, "num_cdm_groups_without_data": 1}
SLOTS = {
    "one PRB": [ue(prb_start=17, n_prb=1)],
    "type 2, last group": [
        ue(n_prb=3, dmrs={"config_type": 2, "num_cdm_groups_without_data": 3, "dmrs_port_set": [5]})
    ],
    "four occasions": [ue(prb_start=3, n_prb=37, num_layers=2, dmrs={"additional_position": 3})],
    "cover codes in time": [
        ue(dmrs={**DOUBLE, "dmrs_port_set": [0]}),
        ue(dmrs={**DOUBLE, "dmrs_port_set": [4]}),
    ],
    "overlapping in one group": [
        ue(n_prb=30, dmrs={"dmrs_port_set": [0]}),
        ue(prb_start=21, n_prb=19, dmrs={"dmrs_port_set": [1]}),
    ],
    "one after the other": [
        ue(mapping_type="B", symbol_allocation=(0, 7)),
        ue(mapping_type="B", symbol_allocation=(7, 7), prb_start=5, n_prb=9),
    ],
}


@pytest.mark.parametrize("name", SLOTS)
def test_slots_give_their_bits_as_jax_does(device, name):
    slot = Slot(BOUNDS, SLOTS[name], snr_db=30, delay_us=0.4, frequency_hz=150)
    llr, _ = slot.run(compiled(BOUNDS, device))
    for number in range(len(SLOTS[name])):
        assert slot.bit_errors(llr, number) < 1e-3

    if name == "four occasions":
        expected, _ = slot.run(jax.jit(functools.partial(inner.receive, BOUNDS)))
        np.testing.assert_allclose(llr[:, 0, 36:, :, :4], expected[:, 0, 36:, :, :4], 0.01, 0.5)


@pytest.mark.parametrize(("delay_us", "frequency_hz"), [(-0.4, -900), (0, 0), (2.2, 400)])
def test_measurements_are_the_channels(device, delay_us, frequency_hz):
    slot = Slot(SINGLE, ue(), 10, delay_us, frequency_hz)
    _, measured = slot.run(compiled(SINGLE, device))
    sinr = 10 * (abs(slot.channel[0, 0, :, 0]) ** 2).sum(0)
    expected_db = 10 * np.log10(1 / np.mean(1 / (1 + sinr)) - 1)

    assert np.asarray(measured.sinr_db).item() == pytest.approx(expected_db, abs=0.5)
    assert np.asarray(measured.timing_offset_us).item() == pytest.approx(delay_us, abs=0.04)
    assert np.asarray(measured.frequency_offset_hz).item() == pytest.approx(frequency_hz, abs=10)


@pytest.mark.parametrize("weigh", [filters.free_energy, filters.weighted_threshold])
def test_the_delay_window_takes_early_and_late_ues(device, weigh):
    for delay_us, config_type in (-0.4, 1), (2.2, 1), (0, 2):
        config = ue(prb_start=2, n_prb=30, dmrs={"config_type": config_type, "dmrs_port_set": [2]})
        slot = Slot(SINGLE, config, 30, delay_us, frequency_hz=200)
        assert slot.bit_errors(slot.run(compiled(SINGLE, device, weigh))[0]) < 1e-3


def test_a_step_that_is_no_function_is_named():
    with pytest.raises(balun.Error, match=r"steps\.estimator: expected a function, got a module"):
        nr.Receiver(SINGLE, steps=nr.Steps(estimator=nr.wiener))


def test_an_interferer_is_rejected(device):
    slot, rng = Slot(SINGLE, ue(), 25), np.random.default_rng(2)
    slot.grid += normal(rng, 4, 1, 1) * normal(rng, 14, 12 * SINGLE.n_prb)
    assert slot.bit_errors(slot.run(compiled(SINGLE, device))[0]) < 0.01

    def white(residual, count):
        return jnp.broadcast_to(jnp.eye(4, dtype=jnp.complex64), (len(count), 4, 4))

    blind = jax.jit(functools.partial(inner.receive, SINGLE, steps=inner.Steps(covariance=white)))
    assert slot.bit_errors(slot.run(blind)[0]) > 0.03


def test_an_erased_dmrs_symbol_is_made_up_from_the_other(device):
    slot = Slot(SINGLE, ue(), 25)
    slot.erased[0, 11, 5:20], slot.erased[0, 4, 0] = True, True
    slot.grid[0, :, 11, 60:240] = np.nan
    llr = np.asarray(slot.run(compiled(SINGLE, device))[0])

    assert np.isfinite(llr).all() and not llr[0, 4, :12].any()
    assert slot.bit_errors(llr) == pytest.approx(1 / (12 * SINGLE.n_prb))
