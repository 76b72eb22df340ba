"""The text of 95-postsift.conf, fitted to what a site has set already.

Dovecot 2.3 cannot add to a Sieve setting, and numbers its scripts with no gaps, so no fixed file
suits every site. Those in deploy/dovecot are this text for a site that has set nothing.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from milter.admin.dovecot.doveconf import (
    BEFORE,
    COMPILER,
    DELIVERY,
    FILTER,
    IMAP,
    PIPE,
    Protocol,
    numbered,
    quoted,
)

FILE = Path("conf.d/95-postsift.conf")
FOLDER = Path("postsift")
"""Both lie beside dovecot.conf."""
FILING_SCRIPT = "file-spam.sieve"
LEARNING_SCRIPT = "learn.sieve"
LEARNING_PROGRAM = "postsift-learn"
VERDICT_SCRIPT = "verdict.sieve"
VERDICT_PROGRAM = "postsift-verdict"
PIPE_FOLDER = "sieve_pipe_bin_dir"
FILTER_FOLDER = "sieve_filter_bin_dir"

PROGRAMS_PLUGIN = "sieve_extprograms"
SIEVE_PLUGINS = ("sieve_imapsieve", PROGRAMS_PLUGIN)
# What the scripts require.
FILING_EXTENSIONS = ("fileinto", "mailbox")
LEARNING_EXTENSIONS = (
    "copy", "environment", "imapsieve", "regex", "special-use", "variables",
    "vnd.dovecot.imapsieve", PIPE,
)  # fmt: skip

_HEAD = """\
# postsift for Dovecot {version}: file tagged mail into Junk, and learn from moves in and out.
# `postsift setup dovecot` writes this file to fit your other Sieve settings, so run that again
# when they change. A copy made by hand overrides those that it repeats: see `postsift doctor`.
"""


@dataclass(frozen=True, slots=True)
class Wiring:
    site: Mapping[str, Protocol]
    """The settings without our file."""
    folder: Path
    group: str
    """The one that may use the learn socket."""
    own_verdicts: bool
    """Whether each mailbox asks for its own verdict."""
    set_later: Mapping[tuple[str, str], Sequence[str]] = field(default_factory=dict)
    """By protocol and setting, words that `$NAME` lacks because Dovecot reads them after ours."""

    @property
    def version(self) -> str:
        return self.site[IMAP].version

    def text(self) -> str:
        bodies = {IMAP: self._learning(), **{name: self._filing(name) for name in DELIVERY}}
        extensions = self._delivery_extensions() + LEARNING_EXTENSIONS
        bodies[COMPILER] = self._sieve_settings(self._language(COMPILER, extensions))
        blocks = ("\n".join(_block(f"protocol {name}", body)) for name, body in bodies.items())
        return _HEAD.format(version=self.version) + "".join(f"\n{block}\n" for block in blocks)

    def _learning(self) -> Iterator[str]:
        yield "# The group that may use the learn socket. Users' own programs do not get it."
        yield from self._add(IMAP, "mail_access_groups", [self.group])
        yield from self._add(IMAP, "mail_plugins", ["imap_sieve"])
        script = self.folder / LEARNING_SCRIPT
        lines = [*self._language(IMAP, LEARNING_EXTENSIONS), *self._bin_dir(IMAP, PIPE_FOLDER)]
        if self.version == "2.3":
            rule = f"imapsieve_mailbox{len(self.site[IMAP].imapsieve_rules()) + 1}"
            lines += [
                "# Every folder. A rule for a single * would be skipped if the site had one too.",
                f"{rule}_name = **",
                f"{rule}_causes = COPY APPEND",
                f"{rule}_before = file:{script}",
            ]
        else:
            settings = ["type = before", "cause = copy append", f"path = {script}"]
            lines += _block("sieve_script postsift-learn", settings)
        yield from self._sieve_settings(lines)

    def _filing(self, protocol: str) -> Iterator[str]:
        yield from self._add(protocol, "mail_plugins", ["sieve"])
        script = self.folder / FILING_SCRIPT
        lines = [*self._allow(protocol, self._delivery_extensions())]
        if self.own_verdicts:
            lines += self._asking(protocol)
        if self.version == "2.3":
            lines.append(f"{self.site[protocol].next_after()} = {script}")
        else:
            lines += _block("sieve_script postsift-file", ["type = after", f"path = {script}"])
        yield from self._sieve_settings(lines)

    def _delivery_extensions(self) -> tuple[str, ...]:
        return (*FILING_EXTENSIONS, FILTER) if self.own_verdicts else FILING_EXTENSIONS

    def _asking(self, protocol: str) -> Iterator[str]:
        """Our script goes ahead of the site's own, since those often file by the verdict."""
        site, script = self.site[protocol], self.folder / VERDICT_SCRIPT
        yield from self._add(protocol, "sieve_plugins", [PROGRAMS_PLUGIN])
        yield from self._bin_dir(protocol, FILTER_FOLDER)
        if script in site.scripts(delivery=True):
            return  # the site has given it a place
        if self.version != "2.3":
            settings = ["type = before", "precedence = 0", f"path = {script}"]
            yield from _block("sieve_script postsift-verdict", settings)
            return
        names = numbered(BEFORE)
        for place in (str(script), *site.series(BEFORE)):
            yield f"{next(names)} = {quoted(place)}"
        if site.value(after_gap := next(names)):
            yield f"{after_gap} ="  # it did not run, and must not start to

    def _bin_dir(self, protocol: str, name: str) -> list[str]:
        return [] if self.site[protocol].value(name) else [f"{name} = {self.folder}"]

    def _language(self, protocol: str, extensions: Iterable[str]) -> Iterator[str]:
        yield from self._add(protocol, "sieve_plugins", SIEVE_PLUGINS)
        yield from self._allow(protocol, extensions)

    def _allow(self, protocol: str, extensions: Iterable[str]) -> list[str]:
        """For the administrator's scripts alone. Listing one that users have would take it away."""
        lacking = [name for name in extensions if not self.site[protocol].users_have(name)]
        return self._add(protocol, "sieve_global_extensions", lacking)

    def _add(self, protocol: str, name: str, words: Iterable[str]) -> list[str]:
        """The lines that add to a list whatever it lacks."""
        site = self.site[protocol]
        new = [word for word in words if not site.has(name, word)]
        if not new:
            return []
        if self.version != "2.3":
            return _block(name, [f"{word} = yes" for word in new])
        if name.startswith("mail_"):
            old = [f"${name}", *self.set_later.get((protocol, name), ())]
        else:
            old = site.words(name)
        sign = "+" if name.endswith("_extensions") else ""
        return [" ".join([name, "=", *old, *(sign + word for word in new)])]

    def _sieve_settings(self, lines: Iterable[str]) -> Iterator[str]:
        yield from _block("plugin", lines) if self.version == "2.3" else lines


def our_scripts(folder: Path, own_verdicts: bool) -> list[Path]:
    names = [FILING_SCRIPT, LEARNING_SCRIPT, *([VERDICT_SCRIPT] if own_verdicts else [])]
    return [folder / name for name in names]


def our_programs(folder: Path, protocols: Mapping[str, Protocol], own_verdicts: bool) -> list[Path]:
    """Dovecot has one folder for each kind of program, so ours join the site's own."""
    programs = [Path(protocols[IMAP].value(PIPE_FOLDER) or folder, LEARNING_PROGRAM)]
    if own_verdicts:
        folders = dict.fromkeys(protocols[name].value(FILTER_FOLDER) or folder for name in DELIVERY)
        programs += [Path(place, VERDICT_PROGRAM) for place in folders]
    return programs


def _block(heading: str, lines: Iterable[str]) -> list[str]:
    return [f"{heading} {{", *(f"  {line}" for line in lines), "}"]
