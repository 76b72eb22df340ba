"""What each command costs from start to end, at a usual site and at one several times its size.

    python -m benchmarks.commands MAIL... [--times 10] [--database URL]

MAIL are folders with .eml files somewhere under ham/ and spam/. The usual site has 100,000
verdicts, 4,000 kept messages, 10,000 list entries, 100,000 hashes of correspondents, 100 rules,
and 2,000 corrections by 100 users. All that the database holds is replaced.
"""

import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import click

from benchmarks import console, large_site
from benchmarks.processes import Cost, measure
from milter.config.loader import load_settings
from milter.config.stores import site_store
from spam_model.store.backup.whole_state import back_up
from spam_model.store.folder import Store
from spam_model.store.outgoing.marks import NewMark
from spam_model.store.search import Search
from tests.support.daemon import POSTSIFT

RULE = '[[rules]]\nname = "R{0}"\nsubject = "parcel {0}\\\\d+"\npoints = 1\n'
IMPORTED = "header R{0} Subject =~ /parcel {0}\\d+/i\nscore R{0} 1\nblacklist_from *@b{0}.example\n"
USER = large_site.user_address(7)
ROUNDS = 3
COMMANDS = (
    "block add new.example",
    "block add --file {entries}",
    "block list",
    "block list s777.example",
    "allow list",
    "quarantine list",
    "quarantine list --recipient user20@d0.example",
    "quarantine show {id}",
    "quarantine release {id}",
    "quarantine release {ids}",
    "quarantine release --learn {ids}",
    "quarantine delete {ids}",
    "quarantine delete --learn {ids}",
    "quarantine digest --each-user",
    "learn --spam --id {id}",
    f"learn --spam --user {USER} --id {{id}}",
    "history",
    "history nobody@example.com",
    "history 5C1D0A7E93B2",
    "history --subject invoice",
    "history --limit 10000 --json",
    f"correspondents lookup ann@example.com --user {USER}",
    f"correspondents forget {USER}",
    "corrections",
    "choices list",
    f"choices list --user {USER}",
    "rules list",
    "rules test {mail}",
    "status",
    "models",
    "outgoing list",
)


def make_backup(path: Path, mail: Sequence[Path], times: int) -> None:
    with tempfile.TemporaryDirectory() as state:
        store, chance, now = Store(Path(state)), random.Random(0), time.time()
        console.fill(store, 100_000 * times)
        large_site.fill(store, mail, 100 * times, 2000 * times)
        store.secret.read_or_create()
        for _ in range(times):
            hashes = (chance.randbytes(24) for _ in range(100_000))
            store.marks.add([NewMark(each[:16], now, False, each[16:]) for each in hashes])
        back_up(store, path, click.echo)


def costs(folder: Path, mail: Sequence[Path], times: int, only: str) -> Iterator[tuple[str, Cost]]:
    """The best of a few rounds. `ids` stands for 10 messages for each of `times`."""
    config, state = folder / "postsift.toml", folder / "state"
    (folder / "entries").write_text("".join(f"new{n}.example\n" for n in range(1000 * times)))
    (folder / "local.cf").write_text("".join(map(IMPORTED.format, range(100 * times))))

    def run(line: str) -> Cost:
        return measure([*POSTSIFT, *line.split(), "--config", config, "--state", state])

    if only in "restore" or not state.exists():
        yield "restore", run(f"restore --force {folder / 'site.zip'}")
    kept = site_store(load_settings(config, state=state)).quarantine.find(Search(), 2000)
    ids = iter([each.verdict.id for each in kept])
    for line in (each for each in COMMANDS if only in each):
        rounds = (
            line.format(
                id=next(ids) if "{id}" in line else "",
                ids=" ".join(islice(ids, 10 * times * ("{ids}" in line))),
                entries=folder / "entries",
                mail=" ".join(map(str, mail[: 100 * times])),
            )
            for _ in range(1 if "{ids}" in line else ROUNDS)
        )
        yield line, min(map(run, rounds))
    if only in "import":
        yield "import", measure([*POSTSIFT, "import", "spamassassin", folder / "local.cf"])
    if only in "backup":
        yield "backup", run(f"backup {folder / 'again.zip'}")


@click.command(help=__doc__)
@click.argument("mail", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--times", default=1)
@click.option("--database", default="off")
@click.option("--folder", type=click.Path(path_type=Path), help="Keep the site here, for reuse.")
@click.option("--only", default="", help="Only the commands that hold this text.")
def main(mail: tuple[Path, ...], times: int, database: str, folder: Path | None, only: str) -> None:
    paths = sorted(path for each in mail for path in each.rglob("*.eml"))
    with tempfile.TemporaryDirectory() as temporary:
        (folder := folder or Path(temporary)).mkdir(exist_ok=True)
        (folder / "postsift.toml").write_text(
            f'database = "{database}"\ndeliver_to = "{folder.resolve() / "Maildir"}"\n'
            + console.CONFIG
            + "".join(map(RULE.format, range(100 * times)))
        )
        if not (folder / "site.zip").exists():
            with ProcessPoolExecutor(1) as apart:
                apart.submit(make_backup, folder / "site.zip", paths, times).result()
        click.echo("Seconds, seconds of CPU, and MB, which are never fewer than the benchmark's:")
        for line, cost in costs(folder, paths, times, only):
            click.echo(f"{cost.seconds:6.2f} {cost.cpu_seconds:6.2f} {cost.megabytes:5.0f}  {line}")


if __name__ == "__main__":
    main()
