"""Drawing with matplotlib: our style, and what all figures share."""

import io
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from signallab.exporting.plotted import PlottedLoad
from signallab.text import printable
from signallab.wording import Wording
from signallab.wording.numbers import in_language, number

Draw = Callable[[Figure, Sequence[PlottedLoad], Wording], None]

#: Widths in inches. The narrow one has labels that can be read on a phone.
WIDE, NARROW = 10, 3.9
#: The light values of report.css's colours.
COLOURS = {
    "card": "#ffffff",
    "ink": "#1f2933",
    "faint": "#6b7785",
    "asked": "#c9d1da",
    "rule": "#e3e7ec",
    "blue": "#1d63d8",
    "teal": "#0f9488",
    "purple": "#8b3fc7",
    "red": "#d92d20",
    "amber": "#b36b00",
    "orange": "#f5a623",
    "sky": "#4fb3d9",
    "lime": "#7cb342",
    "lilac": "#a78bda",
    "brown": "#b08968",
}
_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "text.color": COLOURS["ink"],
    "text.parse_math": False,  # A name with $ in it is not a formula.
    "axes.edgecolor": "#c5ccd4",
    "axes.labelcolor": COLOURS["ink"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": COLOURS["rule"],
    "xtick.color": COLOURS["faint"],
    "ytick.color": COLOURS["faint"],
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser draws the text, in any script.
}
#: matplotlib's settings and Python's warning filters belong to the whole process.
_drawing = threading.Lock()


def render(
    draw: Draw,
    plots: Sequence[PlottedLoad],
    words: Wording,
    kind: Literal["png", "svg"],
    title: str = "",
    width: float = WIDE,
) -> bytes:
    """Draw a figure in our style, and return it as PNG or SVG."""
    picture = io.BytesIO()
    # A page hides the pictures of one width, so those of the other must not share their ids.
    style: dict[Any, Any] = _STYLE | {"svg.hashsalt": f"signallab {width}"}
    with _drawing, matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, 1), layout=ConstrainedLayoutEngine(w_pad=width / 100, h_pad=0.05))
        draw(figure, plots, words)
        if title:
            figure.suptitle(printable(title), x=0.01, ha="left", fontweight="bold")
        bare = dict.fromkeys(("Creator", "Date", "Format", "Type")) if kind == "svg" else None
        figure.savefig(picture, format=kind, dpi=100, metadata=bare)
    return picture.getvalue()


def themed(svg: str) -> str:
    """The picture in the page's own colours, so that it turns dark with the page."""
    for name, colour in COLOURS.items():
        for painted in ("fill", "stroke"):
            svg = svg.replace(f"{painted}: {colour}", f"{painted}: var(--{name})")
    return svg


def is_narrow(axes: Axes) -> bool:
    """Whether these axes are drawn for a phone."""
    return axes.figure.bbox.width < WIDE * axes.figure.dpi


def look(plot: PlottedLoad, colour: str) -> dict[str, Any]:
    """How a line is drawn. Those of side a are dashed."""
    before = {"linestyle": (0, (3, 1.5)), "alpha": 0.6} if plot.side == "a" else {}
    return {"color": COLOURS[colour], "linewidth": 1.7 if len(plot.points) < 150 else 1, **before}


def legend(axes: Axes, *more: Patch) -> None:
    """Beside the chart, or above a narrow one."""
    handles = [*(each for each in axes.get_lines() if str(each.get_label())[:1] != "_"), *more]
    if not is_narrow(axes):
        axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1))
        return
    is_short = all(len(str(each.get_label())) < 9 for each in handles)
    tight: dict[str, Any] = {"borderaxespad": 0, "columnspacing": 1, "handlelength": 1.4}
    columns = 3 if is_short else 2
    axes.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, **tight)


def numbers_in(words: Wording) -> FuncFormatter:
    """For an axis. A metric may have any size, and very large ones get an exponent."""

    def shown(value: float, _: int) -> str:
        if abs(value) >= 1e7:
            return in_language(f"{value:.3g}", words.language)
        return number(value, words.language)

    return FuncFormatter(shown)


def latency_axis(axes: Axes, words: Wording) -> None:
    """It turns logarithmic once the values span a factor of 20."""
    low, high = axes.dataLim.intervaly
    if high > 20 * low:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 2000 * low else (1,)))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_ylim(low / 1.4, high * 1.4)
    else:
        axes.set_ylim(0, high * 1.12)
    axes.yaxis.set_major_formatter(numbers_in(words))
    axes.set_ylabel(words.text("chart.latency"))
