"""Our files in a throw-away Dovecot, as an administrator installs them and users use them."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

from milter.cli.doctor import doctor
from milter.cli.setup_dovecot import dovecot as setup_command
from spam_model.store.folder import Store
from tests.learning.letters import chatter
from tests.support.daemon import Daemon, free_port
from tests.support.dovecot import MAIL_UID
from tests.support.milter_client import added_headers, scan

DEPLOY = Path(__file__).parents[2] / "deploy" / "dovecot"
CONF = {"2.3": DEPLOY / "95-postsift.conf", "2.4": DEPLOY / "2.4/95-postsift.conf"}
GROUP = "daemon"  # stands in for the group postsift
TAG = b"X-Spam-Flag: YES\n"
NUMBERS = count()


def invoke(command, dovecot, config, *options):
    arguments = ["--dovecot-config", dovecot.config, "--config", config, *options]
    with patch.dict(os.environ, PATH=dovecot.programs):
        return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def set_up(dovecot, config):
    """`postsift setup dovecot`"""
    result = invoke(setup_command, dovecot, config)
    assert result.exit_code == 0, result.output


def copy_by_hand(dovecot, socket):
    """The manual's commands for a copy by hand, with this Dovecot's paths."""
    scripts = dovecot.path / "postsift"
    scripts.mkdir()
    for script in DEPLOY.glob("*.sieve"):
        shutil.copyfile(script, scripts / script.name)
    for program in DEPLOY.glob("postsift-*"):
        text = program.read_text().replace("/run/postsift", str(socket.parent))
        (scripts / program.name).write_text(text)
        (scripts / program.name).chmod(0o755)
    text = CONF[dovecot.version].read_text().replace("/etc/dovecot", str(dovecot.path))
    text = text.replace("groups postsift", f"groups {GROUP}").replace("postsift =", f"{GROUP} =")
    (dovecot.path / "conf.d/95-postsift.conf").write_text(text)
    dovecot.run("sievec", scripts)


@contextmanager
def learning_daemon(extra="", *, delivery=False):
    """As under systemd: only its group may use the learn socket."""
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        config = f'milter = {port}\nlearn_socket = "{folder}/learn.sock"'
        if delivery:
            config += f'\ndelivery_socket = "{folder}/delivery.sock"'
        with Daemon(folder, config=f"{config}\n{extra}") as daemon:
            daemon.delivery_socket = folder / "delivery.sock"
            daemon.port, daemon.socket = port, folder / "learn.sock"
            for path in (folder, daemon.socket):
                shutil.chown(path, group=GROUP)
            folder.chmod(0o755 if delivery else 0o750)
            yield daemon


def new_user():
    return f"user{next(NUMBERS)}@example.test"


def give_script(dovecot, user, text):
    home = dovecot.maildir(user).parent
    home.mkdir(exist_ok=True)
    os.chown(home, MAIL_UID, MAIL_UID)
    (home / ".dovecot.sieve").write_text(text)


def scanned(daemon, raw, *recipients):
    """The message with the headers that the milter adds during SMTP."""
    added = added_headers(scan(daemon.port, raw.replace(b"\n", b"\r\n"), *recipients))
    return "".join(f"{name}: {value}\n" for name, value in added.items()).encode() + raw


def take(dovecot, user):
    """Remove the user's one new message, and give its folder and its stored bytes."""
    maildir = dovecot.maildir(user)
    [path] = maildir.glob("**/new/*")
    raw = path.read_bytes()
    path.unlink()
    return "INBOX" if path.parents[1] == maildir else path.parents[1].name[1:], raw


def held(dovecot, user):
    """Each of a user's messages, as its folder and its UID there."""
    with dovecot.login(user) as imap:
        folders = [name for flags, _, name in imap.list_folders() if b"\\Noselect" not in flags]
        return {(f, uid) for f in folders if imap.select_folder(f) for uid in imap.search()}


def folders_with_mail(dovecot, user):
    return sorted(folder for folder, _ in held(dovecot, user))


def move(dovecot, user, place, target):
    with dovecot.login(user) as imap:
        if not imap.folder_exists(target):
            imap.create_folder(target)
        imap.select_folder(place[0])
        imap.move([place[1]], target)


def taught(daemon, user):
    return [
        "spam" if c.spam else "ham"
        for c in Store(daemon.state).corrections.messages()
        if c.user == user
    ]


def lesson_of_a_move(dovecot, daemon, source, target):
    """What one move teaches, if anything. The message comes to its first folder outside IMAP."""
    user = new_user()
    with dovecot.login(user) as imap:
        if not imap.folder_exists(source):
            imap.create_folder(source)
    dovecot.run("doveadm", "save", "-u", user, "-m", source, message=chatter(user))
    move(dovecot, user, (source, 1), target)
    assert folders_with_mail(dovecot, user) == [target]
    return "".join(taught(daemon, user))


def dovecot_findings(dovecot, daemon, config=None):
    report = invoke(doctor, dovecot, config or daemon.config, "--state", daemon.state).output
    return [line for line in report.splitlines() if line.split()[1] in ("Dovecot", "learning")]


def is_well(dovecot, daemon):
    findings = dovecot_findings(dovecot, daemon)
    assert [line.split()[0] for line in findings] == ["ok", "ok"], findings
    return True
