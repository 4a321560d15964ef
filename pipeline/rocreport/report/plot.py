"""Charts as SVG paths. Only tick labels are SVG text; titles and legends are HTML text, so that they wrap.

To draw a chart, create a `Plot` from two axes, call its `add_*` methods, and call `build_chart`.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocreport.report.numbers import format_exact_percent
from rocreport.report.view_models import Chart, Mark, StrokeStyle, Tick

type Numbers = Any
"""Anything that numpy converts to a 1-D float array, such as a list or a polars Series. A null becomes NaN."""
type Floats = NDArray[np.float64]

TEXT_COLOR, MUTED_COLOR, PRIMARY_COLOR, FAIL_COLOR = "#17212b", "#7b8591", "#15507d", "#b3261e"
CIRCLE_MARKER = "m-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0z"
SERIES_STYLES = (
    StrokeStyle(PRIMARY_COLOR, 1.9, marker=CIRCLE_MARKER),
    StrokeStyle("#c9661a", 1.7, "6 3", marker="m-2.9-2.9h5.8v5.8h-5.8z"),
    StrokeStyle("#1d8a7a", 2, "1.5 2.5", marker="m0-3.8l3.8 6.6h-7.6z"),
    StrokeStyle("#7a4ba0", 1.6, "8 2.5 2 2.5", marker="m0-4l4 4l-4 4l-4-4z"),
    StrokeStyle("#55606b", 0.9, marker="m0 3.8l3.8-6.6h-7.6z"),
    StrokeStyle("#b8447a", 1.7, "13 4", marker="m-1.3-4h2.6v2.7h2.7v2.6h-2.7v2.7h-2.6v-2.7h-2.7v-2.6h2.7z"),
)
"""Series differ in dash and marker as well as color, so that they are distinct in grayscale."""
GUIDE_STYLE = StrokeStyle(MUTED_COLOR, 0.9, "3 3")
BOUND_STYLE = StrokeStyle(FAIL_COLOR, 1.2, "2.5 2")
BACKGROUND_STYLE = StrokeStyle("#b4bcc5", 1.6)
POINT_STYLE = StrokeStyle(TEXT_COLOR, 1.8, fill="#fff", marker="m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z")
FAIL_STYLE = StrokeStyle(FAIL_COLOR, 1.8, marker="m-4.5-4.5l9 9m0-9l-9 9")
WARN_STYLE = StrokeStyle("#8a5200", 1.4, fill="#fcf0d8", marker="m0-5.5l5.5 9.5h-11z")
GREY_AREA_STYLE = StrokeStyle("#9aa4af", 0.6, fill="#d5dae0")
SOLID_AREA_STYLE = StrokeStyle(PRIMARY_COLOR, 0.6, fill=PRIMARY_COLOR)
THRESHOLD_STYLE = replace(BOUND_STYLE, color=TEXT_COLOR)
ESTIMATE_STYLE = StrokeStyle("#7a4ba0", 1.3, "2 2.5", fill="#fff", marker="m0-4.2l4.2 4.2l-4.2 4.2l-4.2-4.2z")
"""For values that are estimated, not measured: a dotted line and hollow diamonds."""
BAND_STYLE = StrokeStyle("none", 0, fill="#e9e0f1")
RESOLUTION = 0.8
"""The maximum distance between a simplified line and its points, in SVG units: 0.2 mm in print."""
MAX_LEGEND_LENGTH = 48
_MAX_LOG_TICKS = 7


class ChartSize(NamedTuple):
    name: str
    """The CSS class of the chart's figure."""
    width: int
    height: int


STANDARD_SIZE = ChartSize("half", 340, 250)
SHORT_SIZE = ChartSize("half", 340, 170)
PANEL_SIZE = ChartSize("small", 168, 140)


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    """The label of each tick, by its value, ascending."""
    is_logarithmic: bool = False

    def normalize_values(self, values: Numbers) -> Floats:
        """Map `values` to fractions of the axis: 0 at `low` and 1 at `high`."""
        arrays = [np.asarray(array, dtype=float) for array in (self.low, self.high, values)]
        # Linear values are halved so that the difference of two finite floats cannot overflow.
        low, high, scaled = (np.log(array) if self.is_logarithmic else array / 2 for array in arrays)
        fractions: Floats = (scaled - low) / (high - low)
        return fractions


def build_linear_axis(title: str, values: Sequence[float | None], *, percent: bool = False, steps: int = 5) -> Axis:
    """Return an axis that spans the finite `values` in about `steps` steps of 1, 2 or 5 times a power of ten."""
    low, high = _compute_axis_range(values)
    min_step = high / steps - low / steps
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step * 0.999)
    multiples = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    ticks = [multiple * step for multiple in multiples if math.isfinite(multiple * step)]
    if percent:
        labels = {tick: _format_tick_label(tick * 100, step * 100) + "%" for tick in ticks}
    else:
        labels = {tick: _format_tick_label(tick, step) for tick in ticks}
    return Axis(title, min(ticks[0], low), max(ticks[-1], high), labels)


def build_rate_axis(title: str, high: float = 1, *, steps: int = 5) -> Axis:
    """Return a percentage axis from 0 to at least `high`."""
    return build_linear_axis(title, [0, high], percent=True, steps=steps)


def build_log_rate_axis(title: str, low: float, high: float = 1) -> Axis:
    """Return a logarithmic percentage axis between the powers of ten that enclose `low` and `high`, both above 0."""
    min_exponent, max_exponent = math.floor(math.log10(low)), math.ceil(math.log10(high))
    exponents = range(min_exponent, max_exponent + 1)
    stride = math.ceil(len(exponents) / _MAX_LOG_TICKS)
    ticks = {10.0**exponent: format_exact_percent(10.0**exponent) for exponent in exponents[::-stride][::-1]}
    return Axis(title, 10.0**min_exponent, 10.0**max_exponent, ticks, is_logarithmic=True)


def build_category_axis(title: str, names: Mapping[int, str]) -> Axis:
    """Return an axis with each of `names` at its ascending integer position, and a margin at both ends."""
    low, high = min(names), max(names)
    margin = max(0.5, (high - low) / 24)
    return Axis(title, low - margin, high + margin, {float(position): name for position, name in names.items()})


def _compute_axis_range(values: Sequence[float | None]) -> tuple[float, float]:
    """Return the range of the finite `values`, widened if it has no width. It is 0 to 1 if there are none."""
    finite_values = [value for value in values if value is not None and math.isfinite(value)] or [0, 1]
    low, high = min(finite_values), max(finite_values)
    if high - low > max(abs(high) * 1e-12, 1e-300):
        return low, high
    margin = max(abs(high) / 20, 1e-300) if high else 0.05
    # 0 and 1 stay ends of the range, since most values are rates.
    low = low - margin if low else 0
    high = high + margin if high != 1 else 1
    return max(low, -sys.float_info.max), min(high, sys.float_info.max)


def _format_tick_label(value: float, step: float) -> str:
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    text = f"{value:,.{decimals}f}" if decimals < 7 and abs(value) < 1e9 else f"{value:.13g}"
    return text.replace("-", "−")


@dataclass
class Plot:
    """A chart under construction. Marks are drawn in the order added, and a mark with a `label` enters the legend.

    The `x` and `y` parameters of the methods are data values of equal length.
    """

    title: str
    x_axis: Axis
    y_axis: Axis
    size: ChartSize = STANDARD_SIZE
    marks: list[Mark] = field(default_factory=list)
    legend: dict[str, Mark] = field(default_factory=dict)

    def __post_init__(self) -> None:
        last_x_label = list(self.x_axis.ticks.values())[-1]
        self.left = 8 + max(map(_estimate_label_width, self.y_axis.ticks.values()))
        self.right = self.size.width - max(14, _estimate_label_width(last_x_label) // 2 + 1)
        self.top = 8
        self.bottom = self.size.height - 19

    def add_line(self, x: Numbers, y: Numbers, style: StrokeStyle, label: str = "") -> None:
        """Connect the points, with a gap at each null `y`. The line is clipped at the right end of the x axis."""
        x_fractions, y_fractions = _clip_line(self.x_axis.normalize_values(x), self.y_axis.normalize_values(y))
        points = self._scale_fractions(x_fractions, y_fractions)
        path = "".join(_format_polyline(_simplify_line(run)) for run in _split_at_gaps(points) if len(run) > 1)
        self.add_path(path, replace(style, fill="none"), label, "M0 6H24")

    def add_band(self, x: Numbers, lower: Numbers, upper: Numbers, style: StrokeStyle, label: str = "") -> None:
        """Fill the area between `lower` and `upper`, with a gap where either is null."""
        edges = np.column_stack([self._project_points(x, lower), self._project_points(x, upper)])
        outlines = (np.vstack([run[:, :2], run[::-1, 2:]]) for run in _split_at_gaps(edges) if len(run) > 1)
        self.add_path("".join(_format_polyline(outline) + "z" for outline in outlines), style, label, "M0 2H24V10H0z")

    def add_step_area(self, edges: Numbers, heights: Numbers, style: StrokeStyle, label: str = "") -> None:
        """Draw adjacent bars as one outline. `edges` has one more entry than `heights`."""
        points = self._project_points(np.repeat(edges, 2), [self.y_axis.low, *np.repeat(heights, 2), self.y_axis.low])
        self.add_path(_format_polyline(points), style, label, "M3 11V2H21V11")

    def add_bars(self, x: Numbers, heights: Numbers, width: float, style: StrokeStyle, label: str = "") -> None:
        """Draw a bar centered on each `x`. `width` is in the units of the x axis."""
        left_corners = self._project_points(np.subtract(x, width / 2), heights)
        right_corners = self._project_points(np.add(x, width / 2), heights)
        path = "".join(
            f"M{left:.1f} {self.bottom}V{top:.1f}H{right:.1f}V{self.bottom}z"
            for (left, top), right in zip(left_corners, right_corners[:, 0], strict=True)
        )
        self.add_path(path, style, label, "M7 11V2H17V11z")

    def add_markers(self, x: Numbers, y: Numbers, style: StrokeStyle, label: str = "") -> None:
        """Draw `style.marker` at each point within the x axis. The markers of `SERIES_STYLES` are filled."""
        style = replace(style, width=0.5, fill=style.color) if style in SERIES_STYLES else style
        path = "".join(
            f"M{point_x:.1f} {point_y:.1f}{style.marker}"
            for point_x, point_y in self._project_points(x, y)
            if self.left - 1 <= point_x <= self.right + 1 and not math.isnan(point_y)
        )
        self.add_path(path, replace(style, dash=""), label, f"M12 6{style.marker}")

    def add_error_bars(self, x: Numbers, lower: Numbers, upper: Numbers, style: StrokeStyle, label: str = "") -> None:
        """Draw a vertical line from `lower` to `upper` at each `x` where neither is null."""
        lower_points, upper_points = self._project_points(x, lower), self._project_points(x, upper)
        path = "".join(
            f"M{bar_x:.1f} {lower_y:.1f}V{upper_y:.1f}"
            for (bar_x, lower_y), upper_y in zip(lower_points, upper_points[:, 1], strict=True)
            if not math.isnan(lower_y + upper_y)
        )
        self.add_path(path, style, label, "M12 0V12")

    def add_vertical_line(self, x: float, style: StrokeStyle, label: str = "") -> None:
        """Draw a line across the plot at `x`, unless `x` is outside the axis."""
        if self.x_axis.low <= x <= self.x_axis.high:
            self.add_error_bars([x], [self.y_axis.low], [self.y_axis.high], style, label)

    def add_horizontal_line(self, y: float, style: StrokeStyle, label: str = "") -> None:
        self.add_line([self.x_axis.low, self.x_axis.high], [y, y], style, label)

    def add_legend_entry(self, label: str, style: StrokeStyle) -> None:
        """Add the legend entry of a series that is drawn as both a line and markers."""
        fill = style.color if style.fill == "none" else style.fill
        self.legend[label] = Mark(f"M0 6H24M12 6{style.marker}", replace(style, dash="", width=1.2, fill=fill))

    def add_path(self, path: str, style: StrokeStyle, label: str = "", legend_path: str = "") -> None:
        """Add SVG `path` data, unless it is empty. `legend_path` is its symbol, in a box of 24 by 12 units."""
        if not path:
            return
        self.marks.append(Mark(path, style))
        if label:
            self.legend.setdefault(label, Mark(legend_path, style))

    def build_chart(self, caption: str = "") -> Chart:
        x_ticks = _locate_ticks(self.x_axis, self.left, self.right)
        return Chart(
            title=self.title,
            caption=caption,
            x_title=self.x_axis.title,
            y_title=self.y_axis.title,
            size=self.size.name,
            width=self.size.width,
            height=self.size.height,
            frame=(self.left, self.top, self.right, self.bottom),
            x_ticks=_drop_overlapping_ticks(x_ticks),
            y_ticks=_locate_ticks(self.y_axis, self.bottom, self.top),
            marks=self.marks,
            legend=self.legend,
        )

    def _project_points(self, x: Numbers, y: Numbers) -> Floats:
        """Return the SVG coordinates of data values, with shape (points, 2)."""
        return self._scale_fractions(self.x_axis.normalize_values(x), self.y_axis.normalize_values(y))

    def _scale_fractions(self, x_fractions: Floats, y_fractions: Floats) -> Floats:
        x = self.left + x_fractions * (self.right - self.left)
        y = self.bottom - y_fractions * (self.bottom - self.top)
        return np.column_stack([x, y])


def _estimate_label_width(label: str) -> int:
    return 6 * len(label) + 3 * label.count("%")


def _locate_ticks(axis: Axis, start: float, end: float) -> list[Tick]:
    """Return the ticks of `axis`, which runs from the SVG coordinate `start` to `end`."""
    return [
        Tick(round(start + float(axis.normalize_values(value)) * (end - start), 1), label)
        for value, label in axis.ticks.items()
    ]


def _drop_overlapping_ticks(ticks: list[Tick]) -> list[Tick]:
    """Keep the last tick and, moving left, each tick whose label neither overlaps a kept one nor leaves the SVG."""
    min_spacing = max(_estimate_label_width(tick.label) for tick in ticks) + 6
    kept_ticks = [ticks[-1]]
    for tick in reversed(ticks):
        if _estimate_label_width(tick.label) / 2 <= tick.position <= kept_ticks[-1].position - min_spacing:
            kept_ticks.append(tick)
    return kept_ticks[::-1]


def _clip_line(x_fractions: Floats, y_fractions: Floats) -> tuple[Floats, Floats]:
    """End a left-to-right line where it crosses the right edge, at an x fraction of 1."""
    outside_indices = np.flatnonzero(x_fractions > 1 + 1e-9)
    if not outside_indices.size or outside_indices[0] == 0:
        return x_fractions, y_fractions
    end = outside_indices[0]
    crossing_y = np.interp(1, x_fractions[end - 1 : end + 1], y_fractions[end - 1 : end + 1])
    return np.append(x_fractions[:end], 1), np.append(y_fractions[:end], crossing_y)


def _split_at_gaps(points: Floats) -> list[Floats]:
    """Return the runs of consecutive rows of `points` that hold no NaN."""
    gap_indices = np.flatnonzero(np.isnan(points).any(axis=1))
    return [run[~np.isnan(run).any(axis=1)] for run in np.split(points, gap_indices)]


def _simplify_line(points: Floats) -> Floats:
    """Keep one point per `RESOLUTION` of the line's length, and both ends of every longer line segment."""
    lengths = np.hypot(*np.diff(points, axis=0).T)
    crosses_step = np.diff(np.cumsum(lengths) // RESOLUTION, prepend=0) > 0
    keep_mask = np.append(True, crosses_step) | np.append(lengths > RESOLUTION, True)
    simplified: Floats = points[keep_mask]
    return simplified


def _format_polyline(points: Floats) -> str:
    return "M" + "L".join(f"{x:g} {y:g}" for x, y in points.round(1).tolist())
