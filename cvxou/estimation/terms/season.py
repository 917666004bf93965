"""Seasons: lines in the periodogram, at the calendar's periods or at any other."""

from dataclasses import replace

import numpy as np
from scipy.fft import next_fast_len, rfft
from scipy.special import gammaincc

from cvxou.checks import Array, Index
from cvxou.data import Panel
from cvxou.estimation.kalman import CUT
from cvxou.estimation.model import Baseline
from cvxou.estimation.moments import group_sums
from cvxou.estimation.sample import LEVEL, Check, Sample, dots
from cvxou.estimation.state import State

TEST = "seasons"

HARMONICS = 12
"""A period brings up this many harmonics for testing, beyond the highest that it already has."""

MOST_LINES = 60

NEIGHBOURS = (8, 30)
"""A line must stand out from this many frequencies on each side."""

BAND = 64
"""Peaks are picked against the mean of a band of this many frequencies."""

LEAST_CYCLES = 5
"""A season must repeat this often to be told from slow wandering, or twice if it is expected."""

SIDEBANDS = 0.02
"""No line is sought within this share of another's frequency."""


class Spectrum:
    """The series on an even grid of time, where paths that share a time are added.

    Each is prewhitened by its own last row. The innovations would not do, because a drift that is fitted
    across many series can forecast a strong season, and so hide it.
    """

    def __init__(self, sample: Sample) -> None:
        rows, model = sample.rows, sample.state.model
        self.first, self.span = rows.times.min(), np.ptp(rows.times)
        self.step = max(model.dt, self.span / (8 * len(rows.times)))
        slots = np.rint((rows.times - self.first) / self.step).astype(np.intp)
        used = rows.used & (rows.ratios * sample.walk.filter.lengths[rows.bins] < 3 * model.dt)
        self.seen, self.count = np.bincount(slots, used), max(used.sum(), 1)
        self.length = next_fast_len(len(self.seen), real=True)
        later = rows.states - np.ones(len(used), np.float32) @ rows.states / len(used)
        earlier = np.roll(later, 1, axis=0)
        later[~used] = earlier[~used] = 0.0
        earlier *= dots(later, earlier) / dots(earlier, earlier)
        later -= earlier
        later -= used[:, None] * (np.ones(len(used), np.float32) @ later / np.float32(self.count))
        np.clip(later, -2 * CUT, 2 * CUT, out=later)
        later /= np.sqrt(dots(later, later) / np.float32(self.count))
        self.grid = later if np.array_equal(slots, np.arange(len(slots))) else group_sums(slots, later)

    def power(self, frequencies: Array) -> Array:
        """For each frequency and series. It is exponential if there is no line."""
        grid, turns = self.grid, self.step * np.outer(frequencies, np.arange(len(self.grid)))
        angles = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
        return ((np.cos(angles) @ grid) ** 2 + (np.sin(angles) @ grid) ** 2) / self.count

    def strongest(self, expected: Array, present: Array) -> tuple[float, Check, bool]:
        """The most significant line, its test, and whether it is one of those `expected`."""
        transform = rfft(self.grid, self.length, axis=0)
        powers, unit = (transform.real**2 + transform.imag**2) / self.count, self.length * self.step
        powers[-1] /= 2  # at the highest frequency the transform is real, and its square has a longer tail
        found, starts = [(0.0, Check(0.0, 1.0), False)], np.arange(0, len(powers), BAND)
        rough = np.maximum(np.add.reduceat(powers, starts) / BAND, 1)
        searched = np.arange(len(powers)) / unit
        # A line beside another is that season changing its shape, which the memory can follow.
        beside = (np.abs(searched[:, None] - present) < 3 / unit + SIDEBANDS * present).any(axis=1)
        free = (searched * unit >= LEAST_CYCLES) & ~beside
        doubled = 1 + (2 * expected * self.step > 0.999)[:, None]
        for known, frequencies, power in (
            (True, expected, self.power(expected) / doubled),
            (False, searched[free], powers[free]),
        ):
            places = np.minimum(np.rint(frequencies * unit).astype(np.intp), len(powers) - 1)
            for k in _peaks(power, rough[places // BAND]):
                around = _around(places[k], NEIGHBOURS[-1], len(powers))
                ratios = power[k] / _background(powers, places[k])
                tails = _pooled_tail(ratios.sum(), transform[around]), len(ratios) * np.exp(-ratios.max())
                result = Check(float(ratios.mean()), min(4 * len(frequencies) * min(tails), 1.0))
                found.append((float(frequencies[k]), result, known))
        # An expected line comes first, because it needs no frequency to be estimated.
        return min(
            found, key=lambda line: (not (line[2] and line[1].rejected), line[1].p_value, -line[1].statistic)
        )

    def remove(self, frequency: float) -> None:
        angles = 2 * np.pi * self.step * frequency * np.arange(len(self.grid))
        waves = np.c_[np.cos(angles), np.sin(angles)]
        weighted = waves * self.seen[:, None]
        self.grid = self.grid - weighted @ (np.linalg.pinv(weighted.T @ waves, 1e-9) @ (waves.T @ self.grid))

    def refined(self, frequency: float) -> float:
        """The top of the line, or a whole number of steps if the line is as high there, to within chance."""
        from scipy.optimize import minimize_scalar

        width = 1 / self.span
        floor = self.power(frequency + width * np.array([-9, -7, -5, -3, 3, 5, 7, 9])).mean(axis=0) + 1e-30

        def depth(offset: float) -> float:
            return -float(np.sum(self.power(np.array([frequency + offset * width])) / floor))

        top = minimize_scalar(depth, bounds=(-0.7, 0.7), options={"xatol": 1e-3})
        whole = 1 / (max(round(1 / (frequency * self.step)), 2) * self.step)
        offset = (whole - frequency) / width
        near = abs(offset - top.x) < 1 and depth(offset) - top.fun < -np.log(LEVEL)
        return whole if near else frequency + top.x * width


def _peaks(power: Array, level: Array) -> list[int]:
    """The frequencies that stand out most, in all the series together or in any one."""
    ratios = power / level
    return sorted({*np.argsort(-ratios.sum(axis=1))[:2], *np.argsort(-ratios.max(axis=1))[:2]})


def _around(place: int, reach: int, count: int) -> Index:
    near = np.arange(max(place - reach, 1), min(place + reach + 1, count))
    return near[np.abs(near - place) > 1]


def _background(powers: Array, place: int) -> Array:
    """Each series' spectrum around a line: the largest of 1 and the medians over a wide and a narrow band."""
    bands = (np.sort(powers[_around(place, reach, len(powers))], axis=0) for reach in NEIGHBOURS)
    return np.maximum(np.max([band[len(band) // 2] for band in bands], axis=0).astype(float) / np.log(2), 1)


def _pooled_tail(total: float, neighbours: Array) -> float:
    """The chance of this sum of the series' powers, given their coherence at the neighbouring frequencies.

    It is Satterthwaite's gamma law, or the tail of the strongest common component if that is longer.
    """
    count, d = neighbours.shape
    units = neighbours / (np.linalg.norm(neighbours, axis=0) + 1e-30)
    coherence = float(np.linalg.norm(units @ units.conj().T)) ** 2 - d
    excess = max(coherence - d * (d - 1) / count, 0) * count / (count - 1)
    scale, largest = 1 + excess / d, min(1 + np.sqrt(excess), d)
    return max(gammaincc(d / scale, total / scale), np.exp(min((d - total) / largest - 1, 0)))


def _expected(spectrum: Spectrum, sample: Sample, present: Array) -> Array:
    """The harmonics of the calendar's periods and of the seasons so far, other than those present."""
    calendar, wanted = [1 / period for period in sample.panel.clock.periods.values()], [np.empty(0)]
    for base in [*calendar, *_families(present)]:
        ratios = present / base
        highest = np.max(
            ratios[(np.abs(ratios - np.rint(ratios)) < 1e-6) & (ratios < 4 * HARMONICS)], initial=0
        )
        wanted.append(base * np.arange(1, round(highest) + HARMONICS + 1) * (base * spectrum.span >= 2))
    # A line near a harmonic of the longest period is one at a harmonic of a shorter, so short periods win.
    kept = list(present)
    for frequency in np.concatenate(wanted):
        if 0 < frequency * spectrum.step < 0.5001 and np.all(
            np.abs(frequency - np.array(kept)) * spectrum.span > 1
        ):
            kept.append(frequency)
    return np.array(kept[len(present) :])


def _families(frequencies: Array) -> dict[float, int]:
    """Each frequency that is no multiple of a lower one, with the number of lines that are its multiples."""
    families: dict[float, int] = {}
    for frequency in np.sort(frequencies).tolist():
        bases = (base for base in families if abs(frequency / base - round(frequency / base)) < 1e-6)
        base = next(bases, frequency)
        families[base] = families.get(base, 0) + 1
    return families


def check(sample: Sample) -> Check:
    if np.ptp(sample.rows.times) < 12 * sample.state.model.dt:
        return Check()
    spectrum, lines = Spectrum(sample), sample.state.model.baseline.frequencies
    return spectrum.strongest(_expected(spectrum, sample, lines), lines)[1]


def propose(sample: Sample) -> State | None:
    spectrum, old = Spectrum(sample), sample.state.model.baseline.frequencies
    lines = old
    while len(lines) < min(MOST_LINES, sample.count / 10):
        frequency, result, known = spectrum.strongest(_expected(spectrum, sample, lines), lines)
        if not result.rejected:
            break
        frequency = frequency if known else spectrum.refined(frequency)
        if np.any(np.abs(lines - frequency) * spectrum.span < 0.5):
            break
        spectrum.remove(frequency)
        lines = np.r_[lines, frequency]
    return with_lines(sample.state, lines[len(old) :]) if len(lines) > len(old) else None


def imposed(state: State, periods: tuple[float, ...]) -> State:
    """With the harmonics of each period, which is in steps."""
    lines = [k / period for period in periods for k in range(1, min(int(period / 2), HARMONICS) + 1)]
    return with_lines(state, np.unique(np.round(lines, 14)) / state.model.dt)


def with_lines(state: State, frequencies: Array) -> State:
    old: Baseline = state.model.baseline
    coef = np.insert(
        old.coef, np.repeat(np.array([1, 2]) * len(old.frequencies), len(frequencies)), 0.0, axis=1
    )
    baseline = replace(old, coef=coef, frequencies=np.r_[old.frequencies, frequencies])
    return replace(state, model=replace(state.model, baseline=baseline))


def describe(state: State, panel: Panel) -> str:
    parts = []
    for base, count in _families(state.model.baseline.frequencies).items():
        names = [f"a {name}" for name, period in panel.clock.periods.items() if abs(period * base - 1) < 1e-6]
        period = names[0] if names else f"{1 / (base * state.model.dt):.4g} steps"
        parts.append(period + (f" ({count} harmonics)" if count > 1 else ""))
    return f"Seasons repeat after {', and '.join(parts)}." if parts else ""
