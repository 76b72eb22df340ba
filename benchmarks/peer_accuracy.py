"""Measure SpamAssassin's and rspamd's accuracy on the splits, and print a Markdown table.

    python -m benchmarks.peer_accuracy CORPORA [--peer NAME]... [--split NAME]...

Each learns a split's training half and then scores all of its test half. rspamd runs with its
network checks off, and SpamAssassin with its local tests only. 1−AUC is in percent.

Needs root, and Debian's rspamd, redis-server, unbound, spamassassin and spamd. It runs in a
network namespace of its own.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from benchmarks import peers
from benchmarks.processes import workplace
from benchmarks.sample_mail import training_paths
from spam_model.errors import PostsiftError
from spam_model.training.measures import Confusion, auc_error
from starter.corpora import SPLITS, unpacked

COLUMNS = ("split", "filter", "1−AUC", "its Bayes alone", "tags at", "ham flagged", "spam caught")


def spamassassin(split: Path, messages: Sequence[Path]) -> list[peers.Scores]:
    with tempfile.TemporaryDirectory() as folder:
        bayes = Path(folder) / "bayes"
        peers.train_spamassassin(split, bayes)
        with peers.spamassassin(bayes, training_paths(split, "spam")[0]):
            return [peers.spamassassin_scores(message) for message in messages]


def rspamd(split: Path, messages: Sequence[Path]) -> list[peers.Scores]:
    with peers.rspamd() as peer:
        peer.trained_on(split)
        return [peers.rspamd_scores(message) for message in messages]


# Each with the score from which it marks a message as spam, as it is shipped.
PEERS = {"SpamAssassin": (spamassassin, 5.0), "rspamd": (rspamd, 6.0)}


def measure(peer: str, split: Path) -> tuple[str, ...]:
    """A cell for each of COLUMNS."""
    train_and_score, threshold = PEERS[peer]
    messages = sorted(split.glob("test/*/*.eml"))
    spam = [message.parent.name == "spam" for message in messages]
    whole, bayes = np.array(train_and_score(split, messages)).T
    counts = Confusion.count(spam, whole >= threshold)
    return (
        split.name, peer, f"{auc_error(spam, whole):.4f}", f"{auc_error(spam, bayes):.4f}",
        str(threshold), f"{counts.false_positives} ({counts.false_positive_rate:.2%})",
        f"{counts.true_positives} ({counts.recall:.2%})",
    )  # fmt: skip


@click.command(help=__doc__)
@click.argument("corpora", type=click.Path(exists=True, path_type=Path))
@click.option("--peer", "names", multiple=True, type=click.Choice(list(PEERS)), default=list(PEERS))
@click.option("--split", "splits", multiple=True, type=click.Choice(SPLITS), default=SPLITS)
def main(corpora: Path, names: tuple[str, ...], splits: tuple[str, ...]) -> None:
    try:
        with workplace(), unpacked(corpora) as folder:
            click.echo(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
            for split in splits:
                for peer in names:
                    click.echo(f"| {' | '.join(measure(peer, folder / split))} |")
    except (PostsiftError, FileNotFoundError) as error:  # no corpora, or a peer is missing
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
