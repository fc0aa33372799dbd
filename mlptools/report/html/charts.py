"""The charts that charts.js draws. Every string in them is plain text, and every number is finite."""

from typing import Literal

from msgspec import Struct

# Plotly's name for each shape of a point, and the legend's signs for it, filled and hollow.
# Their number shares no factor with that of the colours, so cycling through both repeats only after their product.
SHAPES = {
    "circle": "●○",
    "square": "■□",
    "diamond": "◆◇",
    "triangle-up": "▲△",
    "triangle-down": "▼▽",
    "star": "★☆",
    "triangle-right": "►▻",
}


class Line(Struct, frozen=True):
    """A curve. `colour` counts into the style sheet's palette."""

    name: str
    colour: int
    x: list[float]
    y: list[float]
    is_faint: bool = False
    late: list[int] = []  # the indices of the points that were logged after run_stop


class Level(Struct, frozen=True):
    """A labelled horizontal line, such as a target."""

    label: str
    y: float


class LineChart(Struct, frozen=True, tag="lines"):
    """Curves laid over each other."""

    caption: str
    x_title: str
    y_title: str
    lines: list[Line]
    levels: list[Level] = []

    @property
    def has_late_points(self) -> bool:
        """Whether any curve has an evaluation from after run_stop."""
        return any(line.late for line in self.lines)


class Bars(Struct, frozen=True):
    """A value for each of a chart's categories, with the text that is shown for it."""

    name: str
    colour: int
    values: list[float]
    labels: list[str]


class BarChart(Struct, frozen=True, tag="bars"):
    """Horizontal bars from zero, grouped by category."""

    caption: str
    x_title: str
    categories: list[str]
    series: list[Bars]
    ends_with_total: bool = False  # the last category is then ruled off


class Points(Struct, frozen=True):
    """A series of a PointChart. A point's label, if there are labels, leads its values on hover."""

    name: str
    colour: int
    x: list[float]
    y: list[float]
    mark: Literal["dots", "tick", "line", "dashes", "crosses"] = "dots"
    labels: list[str] = []
    shape: str = "circle"  # of dots
    is_hollow: bool = False

    @property
    def sign(self) -> str:
        """What stands for the series in a legend."""
        return SHAPES[self.shape][self.is_hollow]


class PointChart(Struct, frozen=True, tag="points"):
    """Series of points, some of them joined by lines."""

    caption: str
    x_title: str
    y_title: str
    series: list[Points]
    is_logarithmic: bool = False


class Phase(Struct, frozen=True):
    """Stretches of time of one kind. Each has a row of its Timeline, a start and a length."""

    name: str
    colour: int
    rows: list[int]
    starts: list[float]
    lengths: list[float]


class Timeline(Struct, frozen=True, tag="timeline"):
    """A row for each run, in minutes. Later series are drawn over earlier ones."""

    caption: str
    x_title: str
    rows: list[str]
    short_rows: list[str]  # for the axis
    series: list[Phase]
