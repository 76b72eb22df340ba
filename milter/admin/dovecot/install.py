"""`postsift setup dovecot`: put our files into Dovecot's config, and check them. All or nothing.

It restarts nothing. Whatever stops it raises PostsiftError, with every file back as it was.
"""

import re
import shlex
import shutil
import stat
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from milter.admin import deploy_folder
from milter.admin.dovecot import examination
from milter.admin.dovecot.doveconf import COMPILER, DELIVERY, Dovecot
from milter.admin.dovecot.modes import (
    READABLE,
    RUNNABLE,
    closed_folders_above,
    closed_to_delivery,
    wanted_modes,
)
from milter.admin.dovecot.wiring import (
    FILE,
    FILING_SCRIPT,
    FOLDER,
    LEARNING_PROGRAM,
    VERDICT_PROGRAM,
    Wiring,
    our_programs,
    our_scripts,
)
from milter.config.settings import Settings
from spam_model.errors import PostsiftError
from spam_model.store.ownership import ROOT

USUAL_SOCKET = re.compile(r"/run/postsift/\w+\.sock")


def install(settings: Settings, config: Path | None) -> list[Path]:
    """Returns the files that it wrote."""
    if not settings.learn_socket:
        raise PostsiftError(f"there is no learn socket. {examination.ADD_SOCKET}")
    if not shutil.which("spamc"):
        raise PostsiftError("spamc is not on this machine. Install it.")
    try:
        sockets = {LEARNING_PROGRAM: _listening(settings.learn_socket)}
        group = _group_of(settings.learn_socket)
        if settings.delivery_socket:
            sockets[VERDICT_PROGRAM] = _listening(settings.delivery_socket)
            for fault in closed_to_delivery(settings.delivery_socket):
                raise PostsiftError(fault)
        with ExitStack() as undo:
            written = _install(Dovecot.find(config), sockets, group, undo)
            undo.pop_all()
    except OSError as error:
        fix = " Run this as root." if isinstance(error, PermissionError) else ""
        raise PostsiftError(f"{error.filename}: {error.strerror}. Nothing changed.{fix}") from error
    except PostsiftError as error:
        raise PostsiftError(f"{error}. Nothing changed.") from error
    return written


def _listening(socket: Path) -> Path:
    if not socket.is_socket():
        raise PostsiftError(f"nothing listens on {socket}. Restart postsift first")
    return socket.absolute()


def _group_of(socket: Path) -> str:
    if socket.stat().st_gid == ROOT:
        raise PostsiftError(
            "postsift runs in root's group, which Dovecot must not be given. "
            "Set `user` in its config, and restart it"
        )
    return examination.socket_group(socket)


def _install(dovecot: Dovecot, sockets: dict[str, Path], group: str, undo: ExitStack) -> list[Path]:
    """`sockets` has the one that each of our programs calls."""
    dovecot.config.stat()  # names a mistyped path, before anything is made beside it
    conf, folder = dovecot.config.parent / FILE, dovecot.config.parent / FOLDER
    own_verdicts = VERDICT_PROGRAM in sockets
    scripts = our_scripts(folder, own_verdicts)
    ours = (conf, *scripts)
    earlier = {path: path.read_bytes() for path in ours if path.exists()}
    _write(conf, b"", READABLE, undo)  # an earlier one is no part of the site's own settings
    wiring = Wiring(dovecot.protocols(), folder, group, own_verdicts)

    # In a Sieve string, a backslash protects the next character.
    junk = wiring.site[DELIVERY[0]].junk_folder().replace("\\", "\\\\").replace('"', '\\"')
    for path in scripts:
        text = _shipped(path.name)
        if path.name == FILING_SCRIPT:
            text = text.replace('"Junk"', f'"{junk}"')
        _write(path, text.encode(), READABLE, undo)
    programs = our_programs(folder, wiring.site, own_verdicts)
    for path in programs:
        text = shlex.quote(str(sockets[path.name])).join(USUAL_SOCKET.split(_shipped(path.name)))
        _write(path, text.encode(), RUNNABLE, undo)

    conf.write_text(wiring.text(), encoding="utf-8")
    protocols = dovecot.protocols()
    if protocols == wiring.site:
        raise PostsiftError(
            f"Dovecot does not read {conf}. End {dovecot.config} with `!include_try {FILE}`"
        )
    if set_later := examination.overridden(protocols, wiring.site):
        conf.write_text(replace(wiring, set_later=set_later).text(), encoding="utf-8")
        protocols = dovecot.protocols()
    dovecot.check()
    for path in scripts:
        _keep(path.with_suffix(".svbin"), undo)
        dovecot.run(COMPILER, path)
    modes = wanted_modes(dovecot.config, wiring.site, own_verdicts)
    for path, mode in modes.items():
        undo.callback(path.chmod, stat.S_IMODE(path.stat().st_mode))
        path.chmod(mode)
    for fault in closed_folders_above(modes):
        raise PostsiftError(f"{fault}, and then this command again")
    for _, fault in examination.faults(
        protocols, wiring.site, sockets[LEARNING_PROGRAM], sockets.get(VERDICT_PROGRAM)
    ):
        raise PostsiftError(
            f"{fault}. A file that Dovecot reads after {FILE.name} has the last word: "
            "add what is missing there"
        )
    # The site may have edited what we replace.
    copies = {Path(f"{path}.old"): old for path, old in earlier.items() if old != path.read_bytes()}
    for path, old in copies.items():
        _write(path, old, READABLE, undo)
    return [*ours, *programs, *copies]


def _shipped(name: str) -> str:
    return (deploy_folder("dovecot") / name).read_text(encoding="utf-8")


def _write(path: Path, content: bytes, mode: int, undo: ExitStack) -> None:
    """The modes are set outright, since root's umask may shut the mail user out."""
    if not path.parent.exists():
        path.parent.mkdir()
        undo.callback(path.parent.rmdir)
        path.parent.chmod(RUNNABLE)
    _keep(path, undo)
    path.write_bytes(content)
    path.chmod(mode)


def _keep(path: Path, undo: ExitStack) -> None:
    """Arrange for a file to be put back as it is now."""
    if path.exists():
        undo.callback(path.chmod, stat.S_IMODE(path.stat().st_mode))
        undo.callback(path.write_bytes, path.read_bytes())
    else:
        undo.callback(path.unlink, missing_ok=True)
