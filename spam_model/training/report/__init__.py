"""The HTML report of `train` and `evaluate`.

A bad path or a missing `train` extra raises PostsiftError as the Report is made, before any
mail is read.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from spam_model.atomic import write_atomically
from spam_model.model.classifier import Model
from spam_model.training.dataset import Dataset
from spam_model.training.evaluation import Evaluation
from spam_model.training.labelled import Labelled
from spam_model.training.preconditions import check_report_target, needs_extra
from spam_model.training.report.census import Census

OWNER_ONLY = 0o600  # the page quotes private mail


class Report:
    def __init__(self, path: Path) -> None:
        check_report_target(path)
        with needs_extra("--report"):
            from spam_model.training.report.page import render
        self._render = render
        self.path = path
        self._census = Census()

    def watch(self, labelled: Iterable[Labelled]) -> Iterator[Labelled]:
        """Pass the mail on, noting what the page says of it."""
        for each in labelled:
            self._census.add(each.mail, each.label.spam)
            yield each

    def write(
        self, model: Model, evaluation: Evaluation, skipped: int, dataset: Dataset | None = None
    ) -> None:
        """`dataset` is given after training; `evaluation` is then of its held-out part."""
        page = self._render(
            model=model,
            evaluation=evaluation,
            census=self._census,
            skipped=skipped,
            dataset=dataset,
        )
        write_atomically(self.path, page.encode(errors="replace"), OWNER_ONLY)
