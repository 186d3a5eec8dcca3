"""A page of results: a table of the paper's figures beside ours, notes, and a sheet of charts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure


class Results:
    """A page of results, built up in order."""

    def __init__(self, title: str) -> None:
        self._lines = [f"# {title}"]
        self._charts: list[tuple[Callable[[Axes], None], dict[str, Any]]] = []

    def say(self, text: str) -> None:
        """Add a paragraph."""
        self._lines += ["", text]

    def table(self, *heads: str) -> None:
        """Begin a table with those headings."""
        self.say("| " + " | ".join(heads) + " |\n|" + "---|" * len(heads))

    def row(self, *cells: str) -> None:
        """Add a row to the last table."""
        self._lines.append("| " + " | ".join(cells) + " |")

    def chart(self, x: Sequence[float], series: Mapping[str, Any], **options: Any) -> None:
        """Add a line chart to the sheet."""

        def draw(axes: Axes) -> None:
            for label, y in series.items():
                axes.plot(x, y, "--" if "paper" in label else ".-", label=label)

        self._charts.append((draw, options))

    def bars(self, names: Sequence[str], series: Mapping[str, Any], **options: Any) -> None:
        """Add a bar chart to the sheet."""

        def draw(axes: Axes) -> None:
            for index, (label, values) in enumerate(series.items()):
                rows = [row + 0.4 * index for row in range(len(names))]
                axes.barh(rows, values, 0.4, label=label, tick_label=names)

        self._charts.append((draw, options))

    def save(self, stem: Path) -> str:
        """Write STEM.md and STEM.png, and return the text."""
        columns = min(len(self._charts), 3)
        rows = math.ceil(len(self._charts) / columns)
        figure = Figure(figsize=(4.4 * columns, 3.3 * rows), layout="constrained")
        for index, (draw, options) in enumerate(self._charts, 1):
            draw(axes := figure.add_subplot(rows, columns, index, **options))
            axes.legend(fontsize="small")
        figure.savefig(stem.with_suffix(".png"), dpi=85)
        text = "\n".join(self._lines) + "\n"
        stem.with_suffix(".md").write_text(
            f"{text}\n![Charts]({stem.name}.png)\n", encoding="utf-8"
        )
        return text
