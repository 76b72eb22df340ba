"""`python -m starter CORPORA`: build the starter, and print the figures of docs/starter.md."""

from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from spam_model.errors import PostsiftError
from spam_model.mailboxes.classes import class_name
from spam_model.model.file import STARTER, load_model, save_model
from spam_model.model.score import SPAM_POINTS, Scale
from spam_model.training.dataset import classes_and_weights
from spam_model.training.held_out import HeldOut
from spam_model.training.preconditions import check_model_target
from starter.corpora import SPLITS


@click.command()
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--without", type=click.Choice(SPLITS), help="Leave this split out.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default=STARTER,
    help="Write the model here. Default: over the bundled starter.",
)
def main(corpora: Path, without: str | None, out: Path) -> None:
    """Build the starter, and print what it flags of each source when that is left out.

    If the bundled starter has another threshold, a second column counts at that one.
    """
    from starter.builder import build  # TensorFlow takes seconds to import

    try:
        check_model_target(out)
        model, held_out = build(corpora, without)
        save_model(model, out)
        bundled = load_model(STARTER)
    except PostsiftError as error:
        raise click.ClickException(str(error)) from error
    scales = {"this build's": model.scale}
    if bundled.scale != model.scale:
        scales["the bundled starter's"] = bundled.scale
    _print_table(held_out, scales)


def _print_table(held_out: HeldOut, scales: dict[str, Scale]) -> None:
    spam, _ = classes_and_weights(held_out.examples)
    sources = np.array([label.source for label, _ in held_out.examples])
    flags = [held_out.points(scale) >= SPAM_POINTS for scale in scales.values()]

    def print_row(source: str, side: bool, chosen: NDArray[np.bool_]) -> None:
        rows = chosen & (spam == side)
        cells = " | ".join(f"{each[rows].sum()} ({each[rows].mean():.1%})" for each in flags)
        click.echo(f"| {source} | {class_name(side)} | {rows.sum()} | {cells} |")

    titles = [f"at {name} 5.0 (logit {scale.spam_logit:.2f})" for name, scale in scales.items()]
    click.echo(f"| source | class | messages | {' | '.join(titles)} |")
    click.echo("|---" * (3 + len(titles)) + "|")
    for side, source in sorted({*zip(spam.tolist(), sources.tolist(), strict=True)}):
        print_row(source, side, sources == source)
    print_row("all of modern", False, sources != "lists")


if __name__ == "__main__":
    main()
