"""The pieces of an HTML page. All that they are given stays text."""

from __future__ import annotations

import base64
import datetime
import html
import io
import math
from collections.abc import Iterable, Sequence

from matplotlib.figure import Figure


def when(seconds: float) -> str:
    """A logged time, in UTC."""
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc):%Y-%m-%d %H:%M:%S}"


def ms(seconds: float) -> str:
    """Seconds as milliseconds, or nothing for NaN."""
    return "" if math.isnan(seconds) else f"{1e3 * seconds:,.1f}"


def paragraph(text: str) -> str:
    """A paragraph of that text."""
    return f"<p>{html.escape(text)}</p>"


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table, which scrolls if it is too wide."""

    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(str(c))}</{tag}>" for c in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<div><table>{line('th', heads)}{body}</table></div>"


def folded(summary: str, markup: str) -> str:
    """Markup that shows once its summary is clicked."""
    return f"<details><summary>{html.escape(summary)}</summary>{markup}</details>"


def image(figure: Figure, description: str) -> str:
    """A figure, held in the page itself."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    encoded = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{encoded}">'
