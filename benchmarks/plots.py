"""The plots of docs/tuning.md. Run as a script, this draws the rates on its standard input."""

import json
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

_FOLDER = Path(__file__).parents[1] / "docs/tuning"
_BLUE, _ORANGE = "#3b78b5", "#d9822b"


def _draw_chart(name: str, bars: Mapping[str, list[float]]) -> None:
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": name}
    figure, axes = pyplot.subplots(figsize=(7.5, 0.7 + 0.3 * len(bars)), layout="constrained")
    for label, rates in bars.items():
        median = statistics.median(rates)
        spread = [[median - min(rates)], [max(rates) - median]]
        colour = _BLUE if "quorum" in label or name == "partitions" else _ORANGE
        axes.bar_label(axes.barh(label, median, xerr=spread, color=colour), fmt=" {:,.0f}")
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlabel("messages received per second")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(_FOLDER / f"{name}.svg", metadata=dict.fromkeys(("Date", "Creator")))


def draw(measured: Mapping[str, list[float]]) -> None:
    """Of the figures that are named tuning/CHART/BAR."""
    from benchmarks import outside

    python = outside.python_programs() / "python"
    subprocess.run([python, "-P", __file__], input=json.dumps(measured), text=True, check=True)


if __name__ == "__main__":
    charts: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for figure_name, values in json.load(sys.stdin).items():
        if figure_name.startswith("tuning/"):
            _, chart, bar = figure_name.split("/")
            charts[chart][bar] = values
    _FOLDER.mkdir(exist_ok=True)
    for chart, chart_bars in charts.items():
        _draw_chart(chart, chart_bars)
