"""The view models that templates receive: formatted, translated text and SVG geometry.

docs/templates.md documents their fields for template authors, so those field names are public.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from rocreport.report.i18n import _, join_list, join_sentences, terminate_sentence


@dataclass(frozen=True)
class Cell:
    text: str
    style: str = "number"
    """CSS classes. The first is `number`, `text`, `code` or `outcome`."""
    sort: float | None = None
    """The sort key in the HTML report."""
    note: str | None = None
    """Why the value is missing or qualified. The table lists it as a footnote."""
    detail: str = ""
    """Smaller text below `text`, such as the gate of an outcome."""


@dataclass(frozen=True)
class Column:
    title: str
    numeric: bool
    percent: float
    """The column's share of the printed table's width."""


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    footnotes: dict[str, str]
    """Maps each distinct `Cell.note` to its footnote marker."""
    caption: str
    scale: float
    """The font size factor in print, below 1 when the columns would not fit the page."""
    sortable: bool
    stacked: Sequence[int]
    """The indices of the rows whose first cell is printed on a separate line because of its length."""


@dataclass(frozen=True)
class Text:
    kind: ClassVar[str] = "text"
    text: str
    title: str = ""


@dataclass(frozen=True)
class Item:
    label: str
    text: str
    style: str = ""
    """CSS classes of the label."""
    detail: str = ""
    """Secondary text after `text`."""
    subject: str = ""
    """Bold text before `text`."""


@dataclass(frozen=True)
class Tile(Item):
    """A metric on page 1."""

    comparison: str = ""
    """The value over all windows, when `text` is the latest window's."""


@dataclass(frozen=True)
class Items:
    """A description list."""

    kind: ClassVar[str] = "items"
    items: Sequence[Item]
    title: str = ""
    style: str = "facts"
    """`facts`, `terms`, or `statements`, in which each label is an outcome."""
    lead: str = ""
    caption: str = ""


@dataclass(frozen=True)
class StrokeStyle:
    """SVG presentation attributes. `marker` is a relative path that is drawn at each point."""

    color: str
    width: float
    dash: str = ""
    fill: str = "none"
    marker: str = ""


class Mark(NamedTuple):
    """One SVG path."""

    path: str
    style: StrokeStyle


class Tick(NamedTuple):
    position: float
    label: str


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x_title: str
    y_title: str
    size: str
    """The CSS class of the figure."""
    width: int
    height: int
    frame: tuple[int, int, int, int]
    """The left, top, right and bottom of the plot area, in SVG units."""
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    marks: Sequence[Mark]
    legend: dict[str, Mark]
    description: str = ""
    """What the chart shows, for `text_alternative`. It defaults to the axes and the legend."""

    @property
    def text_alternative(self) -> str:
        """The text that a screen reader announces in place of the chart."""
        parts = [self.title, self.description or self._describe_elements(), self.caption]
        return join_sentences(*(terminate_sentence(part) for part in parts if part))

    def _describe_elements(self) -> str:
        axes = [
            (_("Horizontal axis: {axis}."), self.x_title, self.x_ticks),
            (_("Vertical axis: {axis}."), self.y_title, self.y_ticks),
        ]
        sentences = []
        for template, title, ticks in axes:
            tick_range = _("{lower} to {upper}", lower=ticks[0].label, upper=ticks[-1].label) if ticks else ""
            sentences.append(template.format(axis=join_list(filter(None, [title, tick_range]))))
        if self.legend:
            sentences.append(_("Key: {signs}.", signs=join_list(self.legend)))
        return join_sentences(*sentences)


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix with a row for each true class and a column for each predicted class."""

    kind: ClassVar[str] = "matrix"
    title: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Item]]]
    caption: str = ""


@dataclass(frozen=True)
class Charts:
    kind: ClassVar[str] = "charts"
    charts: Sequence[Chart]
    title: str = ""
    lead: str = ""

    def __bool__(self) -> bool:
        return bool(self.charts)


class Interval(NamedTuple):
    """One row of a `Forest`. `position` and `span`, a start and a length, are percentages of the axis."""

    label: str
    outcome: Cell
    value: str
    interval: str
    position: float
    span: tuple[float, float] | None


@dataclass(frozen=True)
class Forest:
    """A forest plot: one estimate with its interval in each row, on a shared axis."""

    kind: ClassVar[str] = "forest"
    title: str
    rows: Sequence[Interval]
    ticks: Sequence[Tick]
    rules: Sequence[tuple[Tick, StrokeStyle]]
    """Vertical reference lines."""
    legend: dict[str, Mark]
    caption: str


Part = Text | Items | Table | Charts | Matrix | Forest


@dataclass(frozen=True)
class Section:
    title: str
    lead: str = ""
    parts: Sequence[Part] = field(default_factory=list)
