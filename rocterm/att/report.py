"""A decoded trace as JSON, and as a few lines of text."""

import posixpath
import textwrap
from typing import Any

from rocterm.att.results import FIGURES, Analysis
from rocterm.codeobj.demangle import shorten
from rocterm.model import units

TEXT_WIDTH = 100


def trace_json(analysis: Analysis) -> dict[str, Any]:
    """`waits_for` holds indices of `instructions`."""
    listing, capture, kernel = analysis.listing, analysis.capture, analysis.kernel
    keys = ("code_object", "address", *FIGURES)
    instructions = [
        dict(zip(keys, figures, strict=True), text=text, source=source)
        for figures, text, source in zip(
            listing.rows[list(keys)].tolist(), listing.texts, listing.sources, strict=True
        )
    ]
    for row, causes in analysis.waits.items():
        instructions[row]["waits_for"] = list(causes)
    return {
        "dispatch": capture.dispatch,
        "kernel": kernel.name if kernel else None,
        "gfx_target": capture.gfx_target,
        "simulated": capture.simulated,
        "traced_waves": analysis.traced_waves,
        "warnings": list(analysis.warnings),
        "notes": list(analysis.notes),
        "latency_by_class": {kind.label: cycles for kind, cycles in listing.by_kind("latency").items()},
        "instructions": instructions,
    }


def _hottest_lines(analysis: Analysis, most: int) -> list[str]:
    listing = analysis.listing
    total = listing.total("latency") or 1
    shares = sorted(listing.by_kind("latency").items(), key=lambda pair: -pair[1])
    lines = [
        f"{units.plural(listing.total('hitcount'), 'instruction')} in "
        f"{units.plural(analysis.traced_waves, 'traced wave')}: "
        f"{listing.total('latency'):,} cycles of latency ({listing.total('stall'):,} stalled), "
        f"{listing.total('idle'):,} idle",
        ", ".join(f"{kind.label} {cycles / total:.1%}" for kind, cycles in shares if cycles),
        f"{'SHARE':>6} {'HITS':>9} {'LATENCY':>11} {'STALL':>11} {'IDLE':>9} {'ADDRESS':>9}  INSTRUCTION",
    ]
    for row in listing.hottest()[:most].tolist():
        address, hits, latency, stall, idle = listing.rows[["address", *FIGURES]][row].tolist()
        source = f"  ; {posixpath.basename(place)}" if (place := listing.sources[row]) else ""
        lines.append(
            f"{latency / total:6.1%} {hits:9,} {latency:11,} {stall:11,} {idle:9,} {address:#9x}  "
            f"{listing.texts[row]}{source}"
        )
    return lines


def trace_text(analysis: Analysis, most: int = 10) -> str:
    """Warnings first, then the `most` hottest instructions."""
    capture, kernel = analysis.capture, analysis.kernel
    about = ", ".join(filter(None, (capture.gfx_target, "SIMULATED" if capture.simulated else None)))
    title = f"Thread trace of dispatch {capture.dispatch}" + (f" ({about})" if about else "")
    title += f": {shorten(kernel.name, TEXT_WIDTH - len(title) - 2)}" if kernel else ""
    remarks = [f"! {warning}" for warning in analysis.warnings] + list(analysis.notes)
    lines = [line for remark in remarks for line in textwrap.wrap(remark, TEXT_WIDTH, subsequent_indent="  ")]
    lines += [] if analysis.empty else _hottest_lines(analysis, most)
    return "\n".join([title, *(f"  {line}" for line in lines)])
