"""Measure accuracy: the splits, the learning curve beside bogofilter's, filler, and short texts.

    python -m benchmarks.accuracy CORPORA --starters DIR [--only PART]

It prints the tables of docs/accuracy.md, and that on misfiled mail in docs/models.md. Each
measurement on a split builds on a starter that was rebuilt without it; those are kept in DIR.
Needs the train extra, and bogofilter for the curve.
"""

import argparse
import math
import random
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.misfiled import measure_misfiled
from benchmarks.starters import starter_without
from spam_model.features.extraction import Features, extract
from spam_model.features.labels import shares
from spam_model.learning.site_config import NO_CONFIG
from spam_model.model.classifier import Model
from spam_model.model.file import STARTER, load_model
from spam_model.model.score import REJECT_POINTS, SPAM_POINTS
from spam_model.reading import Mail, read_mail, read_text
from spam_model.training import labelled
from spam_model.training.csv_rows import read_rows
from spam_model.training.dataset import Example, assemble
from spam_model.training.fit import DEEP_ARCHS, fit
from spam_model.training.labelled import ClassLabel
from spam_model.training.measures import Confusion, auc_error
from starter.corpora import SPLITS, unpacked

CURVE_MESSAGES = (10, 25, 50, 200)
CURVE_SAMPLES = 5
FILLER_CHARACTERS = range(1500, 5000)
Rows = Sequence[tuple[str, bool]]


class Half(NamedTuple):
    """The training or the test half of a split: its ham, then its spam, each oldest first."""

    paths: list[Path]

    @property
    def spam(self) -> NDArray[np.bool_]:
        return np.array([path.parent.name == "spam" for path in self.paths])

    def named(self, name: str) -> list[str]:
        return [str(path) for path in self.paths if path.parent.name == name]

    def features(self) -> list[Features]:
        return [features_of(read_mail(path.read_bytes())) for path in self.paths]

    def examples(self) -> list[Example]:
        """As `postsift train` reads them."""
        mail = labelled.from_paths(self.named("ham"), self.named("spam"), print)
        return assemble(labelled.examined(mail, NO_CONFIG)).examples

    def sample(self, count: int, seed: int = 0) -> "Half":
        chosen = (random.Random(seed).sample(self.named(name), count) for name in ("ham", "spam"))
        return Half([Path(path) for paths in chosen for path in sorted(paths)])


def features_of(mail: Mail) -> Features:
    """As a daemon with no config makes them."""
    return extract(*NO_CONFIG.examine(mail))


def halves(split: Path) -> tuple[Half, Half]:
    train, test = (Half(sorted(split.glob(f"{half}/*/*.eml"))) for half in ("train", "test"))
    return train, test


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def points(model: Model, messages: Iterable[Features]) -> NDArray[np.float64]:
    return np.array([model.score(features).points for features in messages])


def flagged(scores: NDArray[np.float64], threshold: float = SPAM_POINTS) -> str:
    return f"{np.sum(scores >= threshold)} ({np.mean(scores >= threshold):.2%})"


def measure_splits(corpora: Path, starters: Path) -> None:
    heading(
        "split", "--arch", "1−AUC", "deep part alone", "ham at 5.0", "spam at 5.0", "ham at 10.0",
        "CPU seconds to train",
    )  # fmt: skip
    for name in SPLITS:
        train, test = halves(corpora / name)
        base, examples = starter_without(name, corpora, starters), train.examples()
        messages, spam = test.features(), test.spam
        for arch in ("linear", *(DEEP_ARCHS if name == SPLITS[0] else ("dense",)), "auto"):
            began = time.process_time()
            model = fit(examples, base=base, arch=arch).model
            seconds, scores = time.process_time() - began, points(model, messages)
            views, deep = (model.judge(features).view for features in messages), model.deep
            alone = f"{auc_error(spam, [*map(deep.logit, views)]):.4f}" if deep else ""
            label = f"auto ({model.info['arch']})" if arch == "auto" else arch
            row(
                name, label, f"{auc_error(spam, scores):.4f}", alone, flagged(scores[~spam]),
                flagged(scores[spam]), flagged(scores[~spam], REJECT_POINTS), f"{seconds:.0f}",
            )  # fmt: skip


def bogofilter_error(train: Half, test: Half) -> float:
    with TemporaryDirectory() as folder:

        def run(flag: str, paths: Iterable[object]) -> str:
            command = ["bogofilter", "-C", "-d", folder, flag, "-b"]
            names = "".join(f"{path}\n" for path in paths)
            return subprocess.run(command, input=names, text=True, capture_output=True).stdout

        run("-n", train.named("ham"))
        run("-s", train.named("spam"))
        said = dict(line.rsplit(" ", 1) for line in run("-TT", test.paths).splitlines())
    return auc_error(test.spam, [float(said.get(str(path), 0.5)) for path in test.paths])


def measure_curve(corpora: Path, starters: Path) -> None:
    """Each figure is the mean over the samples of one size."""
    heading(
        "split", "messages a class", "postsift", "bogofilter", "samples won", "ham at 5.0",
        "spam at 5.0",
    )  # fmt: skip
    for name in SPLITS:
        train, test = halves(corpora / name)
        base, messages, spam = starter_without(name, corpora, starters), test.features(), test.spam
        for count in (0, *CURVE_MESSAGES):
            runs = []
            for seed in range(CURVE_SAMPLES if count else 1):
                few = train.sample(count, seed)
                model = fit(few.examples(), base=base, arch="dense").model if count else base
                scores = points(model, messages)
                shares = (np.mean(scores[side] >= SPAM_POINTS) for side in (~spam, spam))
                peer = bogofilter_error(few, test) if count else np.nan
                runs.append((auc_error(spam, scores), peer, *shares))
            error, peer, ham, caught = np.mean(runs, axis=0)
            won = sum(run[0] < run[1] for run in runs)
            row(name, count, f"{error:.4f}", f"{peer:.4f}", won, f"{ham:.2%}", f"{caught:.0%}")
        row(name, "all", "see above", f"{bogofilter_error(train, test):.4f}", "", "", "")


def padded(mail: Mail, layout: str, filler: str) -> Mail:
    """In both of its forms, since a bare one would give it away."""
    other_form = mail.other_form and padded(mail.other_form, layout, filler)
    return replace(mail, text=layout.format(filler=filler, text=mail.text), other_form=other_form)


def measure_filler(corpora: Path, starters: Path) -> None:
    """Bury each test spam in the site's own wanted mail: before it, after it, or both."""
    heading(
        "split",
        "spam at 5.0",
        "with filler",
        "without passages",
        "1−AUC",
        "without",
        "ham at 5.0",
        "without",
    )
    for name in SPLITS:
        train, test = halves(corpora / name)
        base = starter_without(name, corpora, starters)
        model = fit(train.examples(), base=base, arch="dense").model
        ham, spam = (
            [read_mail(Path(path).read_bytes()) for path in test.named(side)]
            for side in ("ham", "spam")
        )
        fillers = [mail.text for mail in ham if len(mail.text) in FILLER_CHARACTERS]
        layouts = ("{filler}\n{text}", "{text}\n{filler}", "{filler}\n{text}\n{filler}")
        buried = [
            padded(mail, layouts[n % 3], fillers[n % len(fillers)]) for n, mail in enumerate(spam)
        ]
        models = model, replace(model, passage_limit=math.inf)
        bare, filled = test.features(), [*map(features_of, buried)]
        scores = [points(each, bare) for each in models]
        row(
            name, flagged(scores[0][test.spam]),
            *(flagged(points(each, filled)) for each in models),
            *(f"{auc_error(test.spam, each):.4f}" for each in scores),
            *(flagged(each[~test.spam]) for each in scores),
        )  # fmt: skip


def sms_figures(train: Rows, test: Rows, measure: str) -> list[float]:
    """Each deep part alone, the linear model on three shares, and the default."""
    examples = [
        Example(ClassLabel(spam), extract(read_text(text))) for text, spam in dict(train).items()
    ]
    messages, base = [extract(read_text(text)) for text, _ in test], load_model(STARTER)
    verdicts = []
    for arch in DEEP_ARCHS:
        model = fit(examples, base=base, arch=arch).model
        assert model.deep is not None
        verdicts.append([model.scale.probability(model.deep.logit(m)) >= 0.5 for m in messages])
    known, unknown = ([shares(text) for text, _ in rows] for rows in (train, test))
    scaler = StandardScaler().fit(known)
    plain = LogisticRegression().fit(scaler.transform(known), [spam for _, spam in train])
    verdicts.append(plain.predict(scaler.transform(unknown)))
    default = fit(examples, base=base).model
    verdicts.append([default.score(features).probability >= 0.5 for features in messages])
    truth = [spam for _, spam in test]
    return [getattr(Confusion.count(truth, said), measure) for said in verdicts]


def measure_sms(corpora: Path, starters: Path) -> None:
    uci, train, test = (
        read_rows(str(corpora / "sms" / name), None)
        for name in ("SMSSpamCollection", "SMS_train.csv", "SMS_test.csv")
    )
    ham, spam = ([each for each in uci if each[1] == side] for side in (False, True))
    even = pd.Series(ham).sample(len(spam), random_state=44).tolist() + spam
    classes = [spam for _, spam in uci]
    protocols = {
        "UCI, ham downsampled: accuracy": [train_test_split(even, test_size=0.2, random_state=434)],
        "SMS_train.csv on SMS_test.csv: accuracy": [(train, test)],
        "all of UCI, five seeds: f1": [
            train_test_split(uci, test_size=0.2, stratify=classes, random_state=seed)
            for seed in range(5)
        ],
    }
    heading("protocol", *DEEP_ARCHS, "`!`, `$`, capitals", "default")
    for name, runs in protocols.items():
        figures = [sms_figures(*run, measure=name.split()[-1]) for run in runs]
        row(name, *(f"{mean:.2%}" for mean in np.mean(figures, axis=0)))


PARTS = {
    "splits": measure_splits,
    "curve": measure_curve,
    "filler": measure_filler,
    "sms": measure_sms,
    "misfiled": measure_misfiled,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--starters", type=Path, required=True)
    parser.add_argument("--only", choices=PARTS, action="append", help="measure only this part")
    arguments = parser.parse_args()
    with unpacked(arguments.corpora) as corpora:
        for part in arguments.only or PARTS:
            PARTS[part](corpora, arguments.starters)


if __name__ == "__main__":
    main()
