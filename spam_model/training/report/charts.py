"""The report's charts, each as a data: URI of an SVG image. No text from mail goes in one."""

import base64
import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from spam_model.model.score import SPAM_POINTS
from spam_model.training.evaluation import Evaluation
from spam_model.training.measures import roc_curve

SIZE_INCHES = (5.2, 2.9)
CURVE_INCHES = (3.1, 2.6)
BINS = 40
# Blue and orange stay apart for colour-blind readers. page.html uses the same two.
CLASSES = ((False, "ham", "#1f6fb2"), (True, "spam", "#d9590c"))
INK = "#26303b"
FAINT = "#94a0ad"


def _axes(x_label: str, y_label: str, size: tuple[float, float] = SIZE_INCHES) -> Axes:
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(FAINT)
    axes.tick_params(which="both", color=FAINT, labelsize=9)
    axes.grid(axis="y", color=FAINT, alpha=0.25)
    return axes


def _image(axes: Axes) -> str:
    axes.legend(frameon=False, fontsize=9)
    figure = axes.get_figure(root=True)
    assert figure is not None
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "postsift"}):  # the same ids on every run
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def lengths(by_class: Mapping[bool, Sequence[int]]) -> str:
    axes = _axes("characters of visible text", "messages")
    shown = {spam: np.maximum(values, 1) for spam, values in by_class.items()}
    every = np.concatenate(list(shown.values()))
    # Whole powers of ten at both ends, so that the axis always has labels.
    decades = np.floor(np.log10([every.min(), every.max()])) + np.array([0, 1])
    for spam, name, colour in CLASSES:
        bins = np.logspace(decades[0], decades[1], BINS).tolist()
        axes.hist(shown[spam], bins, color=colour, alpha=0.65, label=name)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    axes.tick_params(which="minor", labelbottom=False)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _image(axes)


def scores(evaluation: Evaluation) -> str:
    axes = _axes("score", "messages")
    # Outliers, such as GTUBE's 1000 points, go in the end bins.
    low = min(np.quantile(evaluation.points, 0.01, method="higher"), SPAM_POINTS) - 1
    high = max(np.quantile(evaluation.points, 0.99, method="lower"), SPAM_POINTS) + 1
    step = (high - low) / BINS
    # The threshold is an edge, so that no bar mixes flagged and passed mail.
    first, last = (low - SPAM_POINTS) // step, (high - SPAM_POINTS) // step
    bins = (SPAM_POINTS + step * np.arange(first, last + 2)).tolist()
    for spam, name, colour in CLASSES:
        points = evaluation.points[evaluation.spam == spam].clip(low, high)
        axes.hist(points, bins, color=colour, alpha=0.65, label=name)
    axes.axvline(SPAM_POINTS, color=INK, linestyle="--", linewidth=1, label="threshold")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _image(axes)


def roc(evaluation: Evaluation) -> str:
    axes = _axes("ham flagged", "spam caught")
    axes.plot(*roc_curve(evaluation.spam, evaluation.points), color=INK, label="any threshold")
    confusion = evaluation.confusion
    point = confusion.false_positive_rate, confusion.recall
    axes.plot(*point, "o", color=CLASSES[True][2], clip_on=False, label=f"at {SPAM_POINTS}")
    # All that matters to a mail filter happens below 1%, which a linear axis would hide.
    axes.set_xscale("symlog", linthresh=0.001, linscale=0.5)
    axes.set_xticks([0, 0.001, 0.01, 0.1, 1], ["0", "0.1%", "1%", "10%", "100%"])
    axes.set(xlim=(-0.0001, 1), ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _image(axes)


def learning_curve(history: Mapping[str, Sequence[float]], measure: str) -> str:
    """`measure` is "loss" or "accuracy"; `history` has Keras's keys."""
    axes = _axes("pass over the mail", measure, CURVE_INCHES)
    for key, name, colour in ((measure, "training", FAINT), (f"val_{measure}", "validation", INK)):
        values = history[key]
        axes.plot(range(1, len(values) + 1), values, "o-", markersize=3, color=colour, label=name)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    return _image(axes)
