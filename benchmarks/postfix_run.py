"""Send a split's test mail through the SMTP proxy into a real Postfix, and check what arrives.

    python -m benchmarks.postfix_run SPLIT [--model FILE]

SPLIT holds test/ham and test/spam, each a folder of .eml files. Needs root and Postfix.
Each message goes three times: straight to Postfix, through a proxy that tags, and through one
that rejects at 5. The exit status is 1 unless every count equals the number of messages.
"""

import tempfile
from pathlib import Path

import click

from spam_model.model.file import STARTER
from tests.support.postfix_run import run


@click.command(help=__doc__)
@click.argument("split", type=click.Path(exists=True, path_type=Path))
@click.option("--model", type=click.Path(path_type=Path), default=STARTER)
def main(split: Path, model: Path) -> None:
    if not (files := sorted(split.glob("test/*/*.eml"))):
        raise click.UsageError(f"{split} has no .eml files in test/ham or test/spam")
    with tempfile.TemporaryDirectory() as folder:
        counts = run(files, model, Path(folder))
    for check, count in counts.items():
        print(f"{count:,} of {len(files):,} {check}")
    raise SystemExit(set(counts.values()) != {len(files)})


if __name__ == "__main__":
    main()
