"""Prints the tables of docs/starter.md, from the held-out scores of a build."""

import click
import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import Features
from spam_model.mailboxes.classes import class_name
from spam_model.model.score import REJECT_POINTS, SPAM_POINTS
from spam_model.training.dataset import classes_and_weights
from spam_model.training.held_out import HeldOut
from spam_model.training.measures import auc_error
from starter.builder import EASY_HAM

SCRIPT_CHARACTERS = 200
_FIRST_CYRILLIC = "\u0400"


def print_figures(held_out: HeldOut) -> None:
    spam, _ = classes_and_weights(held_out.examples)
    sources = np.array([label.source for label, _ in held_out.examples])
    points = held_out.points
    wanted, unwanted = ((sources != "lists") & side for side in (~spam, spam))
    bulk = wanted & [not source.startswith(EASY_HAM) for source in sources]
    other_script = np.array([_in_other_script(features) for _, features in held_out.examples])

    def print_row(name: str, side: bool, rows: NDArray[np.bool_]) -> None:
        flags = (points[rows] >= limit for limit in (SPAM_POINTS, REJECT_POINTS))
        cells = " | ".join(f"{each.sum()} ({each.mean():.2%})" for each in flags)
        click.echo(f"| {name} | {class_name(side)} | {rows.sum()} | {cells} |")

    click.echo("| source | class | messages | at 5.0 | at 10.0 |\n|---|---|---|---|---|")
    for side, source in sorted({*zip(spam.tolist(), sources.tolist(), strict=True)}):
        print_row(source, side, (sources == source) & (spam == side))
    print_row("all but `lists`", False, wanted)
    print_row("the same without discussion and bounces", False, bulk)
    print_row("all but `lists`", True, unwanted)
    print_row("not in Latin script", False, ~spam & other_script)
    print_row("not in Latin script", True, spam & other_script)

    click.echo("\n| 1−AUC | all but `lists` | without discussion and bounces |\n|---|---|---|")
    without_deep = held_out.changed(deep=None).logits
    for name, scores in (("The starter", held_out.logits), ("Without its deep part", without_deep)):
        errors = (auc_error(spam[ham | unwanted], scores[ham | unwanted]) for ham in (wanted, bulk))
        click.echo(f"| {name} | {' | '.join(f'{error:.2f}' for error in errors)} |")


def _in_other_script(features: Features) -> bool:
    letters = [*filter(str.isalpha, features.tokens.text[:SCRIPT_CHARACTERS])]
    return 3 * sum(letter >= _FIRST_CYRILLIC for letter in letters) > len(letters)
