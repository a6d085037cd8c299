"""What a benchmark reports, and how it takes turns with its baseline."""

import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    what: str
    samples: list[float]
    unit: str
    target: str = ""  # in words, such as "under 50 ms"
    baseline: list[float] | None = None  # in the same unit, from the same run
    baseline_name: str = "bare"


def interleave(rounds, **contestants):
    """Calls each function in turn, `rounds` times, so that drift falls on all alike. Gives lists by name."""
    samples = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, measure_once in contestants.items():
            samples[name].append(measure_once())
    return samples


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(samples, unit):
    """The median and, in brackets, the least and the greatest."""
    text = f"{_number(statistics.median(samples))} {unit}"
    return text if len(samples) == 1 else f"{text} [{_number(min(samples))} to {_number(max(samples))}]"


def describe(figure):
    baseline = f"; {figure.baseline_name}: {spread(figure.baseline, figure.unit)}" if figure.baseline else ""
    target = f"  (target: {figure.target})" if figure.target else ""
    return f"{figure.what}: {spread(figure.samples, figure.unit)}{baseline}{target}"
