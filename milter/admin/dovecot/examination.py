"""Doctor's reading of Dovecot's settings: do moves teach, and is mail filed by its own verdict?"""

import grp
import os
import re
import shlex
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from milter.admin.diagnosis import Diagnosis, Level
from milter.admin.dovecot.doveconf import (
    BEFORE,
    COMPILER,
    DELIVERY,
    FILTER,
    IMAP,
    PIPE,
    Dovecot,
    Protocol,
    is_installed,
)
from milter.admin.dovecot.modes import (
    closed_folders_above,
    closed_paths,
    closed_to_delivery,
    wanted_modes,
)
from milter.admin.dovecot.wiring import (
    FILE,
    FILTER_FOLDER,
    LEARNING_PROGRAM,
    PIPE_FOLDER,
    PROGRAMS_PLUGIN,
    SIEVE_PLUGINS,
    VERDICT_PROGRAM,
)
from milter.config.settings import Settings
from spam_model.errors import PostsiftError
from spam_model.store.ownership import ROOT

SUBJECT = "Dovecot"
RUN_SETUP = "Run: postsift setup dovecot"
ADD_SOCKET = 'Add learn_socket = "/run/postsift/learn.sock" to the config, and restart postsift.'
OFFER_VERDICTS = (
    'To give each mailbox its own verdict, add delivery_socket = "/run/postsift/delivery.sock" '
    "to the config, restart postsift, and run: postsift setup dovecot"
)
NO_VERDICTS = "no mailbox gets its own verdict"

Fault = tuple[Level, str]


def examine(settings: Settings, config: Path | None) -> Iterator[Diagnosis]:
    expected = bool(settings.learn_socket or settings.delivery_socket or config)
    if not is_installed():
        if expected:
            also = f", and {NO_VERDICTS}" if settings.delivery_socket else ""
            text = f"not on this machine, so no move teaches{also}."
            yield Diagnosis(Level.WARNING, SUBJECT, text)
        return
    try:
        dovecot = Dovecot.find(config)
        expected |= os.access(dovecot.config.parent / FILE, os.F_OK)
        outcomes = _outcomes(dovecot, settings, expected)
    except (PostsiftError, OSError) as error:
        if not expected:
            return  # a Dovecot that has nothing to do with us
        if os.geteuid() == ROOT:
            fix = f" {RUN_SETUP}" if FILE.name in str(error) else ""
            outcomes = [(Level.FAILED, f"{error}. Mend that before any restart.{fix}")]
        else:
            outcomes = [(Level.WARNING, f"its settings are unchecked ({error}). Run as root.")]
    for level, text in outcomes:
        yield Diagnosis(level, SUBJECT, text)


def _outcomes(dovecot: Dovecot, settings: Settings, expected: bool) -> list[Fault]:
    protocols = dovecot.protocols()
    if not expected and not _learning_scripts(protocols[IMAP]):
        if settings.allow_tell and settings.spamd:
            return []  # the site teaches in a way of its own
        if not dovecot.serves_imap():
            return [(Level.OK, "it serves no IMAP, so there are no moves to learn from")]
        fix = f"{ADD_SOCKET} {RUN_SETUP}"
        return [(Level.WARNING, f"learning is not set up, so no move teaches. {fix}")]
    learn, delivery = settings.learn_socket, settings.delivery_socket
    asks = any(_verdict_scripts(protocols[name]) for name in DELIVERY)
    modes = wanted_modes(dovecot.config, protocols, asks)
    found = [(Level.FAILED, text) for text in closed_folders_above(modes)]
    found += [(Level.FAILED, f"{text}. {RUN_SETUP}") for text in closed_paths(modes)]
    if os.geteuid() == ROOT:
        dovecot.check()
    elif found:
        return found  # to us, the scripts would seem to be missing
    found += [
        (level, f"{text}. {RUN_SETUP}")
        for level, text in faults(protocols, _without_our_file(dovecot), learn, delivery)
    ]
    found += [(Level.WARNING, text) for text in _uncompiled(protocols)]
    found += [(Level.FAILED, text) for text in _faults_outside_dovecot(learn, delivery)]
    well = "it is set to file tagged mail, and to teach from users' moves"
    verdicts = "Each mailbox asks for its own verdict" if delivery else OFFER_VERDICTS
    return found or [(Level.OK, f"{well}. {verdicts}")]


def faults(
    protocols: Mapping[str, Protocol],
    site: Mapping[str, Protocol],
    learn_socket: Path | None,
    delivery_socket: Path | None,
) -> Iterator[Fault]:
    """What is wrong with Dovecot's side. `site` is its settings without our file."""
    for text in _learning_faults(protocols[IMAP], learn_socket):
        yield Level.FAILED, f"no move teaches: {text}"
    broken = {name: [*_verdict_faults(protocols[name], delivery_socket)] for name in DELIVERY}
    for text in dict.fromkeys(chain(*broken.values())):
        ways = " or ".join(name for name in DELIVERY if text in broken[name])
        yield Level.FAILED, f"{NO_VERDICTS} by {ways}: {text}"
    if idle := [name for name in DELIVERY if not _files_spam(protocols[name])]:
        yield Level.WARNING, f"tagged mail is not filed by {' or '.join(idle)}"
    if names := dict.fromkeys(name for _, name in overridden(protocols, site)):
        yield Level.FAILED, f"{FILE.name} overrides your own {', '.join(names)}"
    # Our file repeats 2.3's sieve_before scripts, behind our own.
    repeated = (
        place
        for name in DELIVERY
        if site
        for place in protocols[name].series(BEFORE)[1:]
        if place not in site[name].series(BEFORE)
    )
    if place := next(repeated, None):
        yield Level.FAILED, f"{FILE.name} still runs {place}, which is no longer your {BEFORE}"


def overridden(
    protocols: Mapping[str, Protocol], site: Mapping[str, Protocol]
) -> dict[tuple[str, str], list[str]]:
    """By protocol and setting, the site's words that our file has put out of force."""
    lost = {}
    for protocol, before in site.items():
        for name in dict.fromkeys(key[0] for key in before.values):
            if name.startswith(BEFORE):  # our file gives them new numbers
                name, read = BEFORE, Protocol.series
            else:
                read = Protocol.words
            now = read(protocols[protocol], name)
            if words := [word for word in read(before, name) if word not in now]:
                lost[protocol, name] = words
    return lost


def socket_group(socket: Path) -> str:
    gid = socket.stat().st_gid
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:  # as with a container's volume
        return str(gid)


def _learning_faults(imap: Protocol, socket: Path | None) -> Iterator[str]:
    if not _learning_scripts(imap):
        yield f"no IMAPSieve rule runs {LEARNING_PROGRAM}"
        return
    needs = [("mail_plugins", "imap_sieve"), *(("sieve_plugins", name) for name in SIEVE_PLUGINS)]
    if not imap.users_have(PIPE):
        needs.append(("sieve_global_extensions", PIPE))
    if socket and socket.exists() and not imap.has("mail_access_groups", str(socket.stat().st_gid)):
        needs.append(("mail_access_groups", socket_group(socket)))
    yield from (f"IMAP's {name} lacks {word}" for name, word in needs if not imap.has(name, word))
    yield from _program_faults(imap, PIPE_FOLDER, LEARNING_PROGRAM, "learn_socket", socket)


def _verdict_faults(delivery: Protocol, socket: Path | None) -> Iterator[str]:
    if not _verdict_scripts(delivery):
        if socket:
            yield f"no Sieve script runs {VERDICT_PROGRAM}"
        return
    # These count with no socket too: a script that cannot be loaded stops those after it.
    needs = [("mail_plugins", "sieve"), ("sieve_plugins", PROGRAMS_PLUGIN)]
    if not delivery.users_have(FILTER):
        needs.append(("sieve_global_extensions", FILTER))
    yield from (f"{name} lacks {word}" for name, word in needs if not delivery.has(name, word))
    if socket:
        yield from _program_faults(
            delivery, FILTER_FOLDER, VERDICT_PROGRAM, "delivery_socket", socket
        )


def _program_faults(
    protocol: Protocol, folder_setting: str, name: str, socket_setting: str, socket: Path | None
) -> Iterator[str]:
    folder = protocol.value(folder_setting)
    program = Path(folder, name)
    if not folder or not program.is_file():
        yield f"{name} is not in {folder_setting}"
    elif program.stat().st_mode & (stat.S_IXOTH | stat.S_IWOTH) != stat.S_IXOTH:
        yield f"Dovecot will not run {program} unless its mode is 755"
    elif socket and (called := re.search(r"--socket (.*)", program.read_text(errors="replace"))):
        with suppress(ValueError):  # the site's own program, in a form that we cannot read
            named = Path(next(iter(shlex.split(called[1].rstrip("\\"))), ""))
            if named.resolve() != socket.resolve():
                yield f"{program} calls {named}, but {socket_setting} is {socket}"


def _faults_outside_dovecot(socket: Path | None, delivery_socket: Path | None) -> Iterator[str]:
    if not shutil.which("spamc"):
        also = f", and {NO_VERDICTS}" if delivery_socket else ""
        yield f"no move teaches{also}: spamc is missing. Install it."
    if delivery_socket:
        yield from (f"{NO_VERDICTS}: {text}." for text in closed_to_delivery(delivery_socket))
    if not socket:
        yield f"no move teaches: there is no learn socket. {ADD_SOCKET}"
    elif socket.exists():  # if not, its probe says so
        gid = socket.stat().st_gid
        for folder in socket.resolve().parents:
            facts = folder.stat()
            if not facts.st_mode & (stat.S_IXGRP if facts.st_gid == gid else stat.S_IXOTH):
                yield (
                    f"no move teaches: the group {socket_group(socket)} cannot enter {folder}. "
                    "Put learn_socket where it can, such as in /run/postsift."
                )
                break


def _files_spam(delivery: Protocol) -> bool:
    return delivery.has("mail_plugins", "sieve") and bool(_filing_scripts(delivery))


def _filing_scripts(delivery: Protocol) -> list[Path]:
    return _scripts_with("x-spam-", delivery.scripts(delivery=True))


def _verdict_scripts(delivery: Protocol) -> list[Path]:
    return _scripts_with(VERDICT_PROGRAM, delivery.scripts(delivery=True))


def _learning_scripts(imap: Protocol) -> list[Path]:
    return _scripts_with(LEARNING_PROGRAM, imap.scripts(delivery=False))


def _scripts_with(word: str, places: Iterable[Path]) -> list[Path]:
    found = []
    for place in places:
        with suppress(OSError):  # as for a user's own script, whose path holds a ~ or a variable
            scripts = sorted(place.glob("*.sieve")) if place.is_dir() else [place]
            found += [script for script in scripts if word.encode() in script.read_bytes().lower()]
    return found


def _uncompiled(protocols: Mapping[str, Protocol]) -> Iterator[str]:
    """No reason to stop `setup`, since these may be the site's own."""
    scripts = _learning_scripts(protocols[IMAP])
    for name in DELIVERY:
        scripts += _filing_scripts(protocols[name]) + _verdict_scripts(protocols[name])
    for script in dict.fromkeys(scripts):
        binary = script.with_suffix(".svbin")
        if not binary.exists() or binary.stat().st_mtime < script.stat().st_mtime:
            fix = shlex.join([COMPILER, str(script)])
            yield f"{script} has not been compiled since it changed. Run: {fix}"


def _without_our_file(dovecot: Dovecot) -> dict[str, Protocol]:
    """Read the config from a folder of links, which has none for our file."""
    top = dovecot.config.parent
    if not (top / FILE).exists():
        return {}
    with tempfile.TemporaryDirectory() as name:
        Path(name, FILE).parent.mkdir()
        Path(name, FILE).touch()
        shutil.copy(dovecot.config, name)
        for path in [*top.iterdir(), *(top / FILE).parent.iterdir()]:
            with suppress(FileExistsError):
                Path(name, path.relative_to(top)).symlink_to(path)
        try:
            return replace(dovecot, config=Path(name, dovecot.config.name)).protocols()
        except PostsiftError:
            return {}  # it includes a file by a path that leads out of its folder
