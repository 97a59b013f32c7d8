"""Turn the files of `report.py --json`, one for each device, into Markdown tables and a chart.

The tables go to standard output. The chart has a panel for each device and a bar for each program,
which grows from XLA's speed on a logarithmic axis, so that a loss shows as plainly as a win.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Report = dict[str, Any]

FASTER, SLOWER, INK, RULE = "#2b6cb0", "#dd6b20", "#2d3748", "#e2e8f0"
STYLE = {
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "svg.hashsalt": "balun",  # the same figures give the same file
}


def title(report: Report) -> str:
    device = report["device"]
    cores = f", {device['cores']} cores" if device["name"].startswith("cpu") else ""
    return device["model"] + cores


def table(report: Report) -> str:
    lines = [
        f"### {title(report)}",
        "",
        "| Program | Kernels | Balun, µs | XLA, µs | Speed-up | Floor, µs | Over the floor |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for row in report["rows"]:
        if "failure" in row:
            lines.append(f"| `{row['name']}` | | fails | | | | |")
            continue
        lines.append(
            f"| `{row['name']}` | {row['kernels']} | {row['balun_us']:,.1f} | {row['xla_us']:,.1f}"
            f" | {row['speed_up']:.2f}x | {row['floor_us']:,.1f}"
            f" | {row['balun_us'] / row['floor_us']:.1f}x |"
        )
    return "\n".join([*lines, "", f"Against JAX {report['jax']}. {'; '.join(report['summary'])}."])


def draw_panel(axes: Axes, report: Report, names: list[str]) -> None:
    for row in report["rows"]:
        y, speed_up = names.index(row["name"]), row.get("speed_up", 1)
        axes.barh(y, speed_up - 1, 0.66, left=1, color=FASTER if speed_up >= 1 else SLOWER)

        label = "fails" if "failure" in row else f"{speed_up:.{2 if speed_up < 1 else 1}f}x"
        axes.annotate(label, (max(speed_up, 1), y), (4, 0), textcoords="offset points", va="center")

    axes.set_title(title(report), loc="left", fontweight="bold")
    axes.set_xlabel("Speed-up over XLA")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.grid(axis="x", color=RULE)
    axes.set_axisbelow(True)
    axes.tick_params(which="both", length=0)
    axes.spines[:].set_visible(False)


def draw(reports: list[Report], path: Path) -> None:
    rows = [row for report in reports for row in report["rows"]]
    names = list(dict.fromkeys(row["name"] for row in rows))
    speed_ups = [1, *(row["speed_up"] for row in rows if "failure" not in row)]

    figure = Figure((1.5 + 3.8 * len(reports), 1 + 0.22 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(reports), sharex=True, sharey=True, squeeze=False)[0]
    for axes, report in zip(panels, reports, strict=True):
        draw_panel(axes, report, names)

    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.4, -0.6)
    panels[0].set_xlim(min(speed_ups) / 1.2, max(speed_ups) * 2.5)  # room for the labels
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="where to draw the chart")
    options = parser.parse_args()

    reports = [json.loads(path.read_text()) for path in options.reports]
    print(*map(table, reports), sep="\n\n")
    if options.svg:
        with matplotlib.rc_context(STYLE):
            draw(reports, options.svg)


if __name__ == "__main__":
    main()
