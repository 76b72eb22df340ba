"""Filing and learning with real Dovecots and a real daemon. The mail user is not the daemon's."""

import re
import subprocess
from contextlib import closing
from smtplib import SMTP

import pytest

from spam_model.mailboxes.roles import Role, role_of
from tests.learning.letters import chatter, missed
from tests.support.daemon import wait_until
from tests.support.dovecot import MAIL_UID, Dovecot
from tests.support.postfix import OUTSIDE, Postfix
from tests.support.wired_dovecot import (
    DEPLOY,
    GROUP,
    TAG,
    copy_by_hand,
    folders_with_mail,
    give_script,
    held,
    is_well,
    learning_daemon,
    lesson_of_a_move,
    move,
    new_user,
    set_up,
    taught,
)

DOVECOT_PACKAGES = ("dovecot-imapd", "dovecot-lmtpd", "dovecot-sieve")
BOB, ALICE = "bob@example.test", "alice@example.test"


@pytest.fixture(scope="module")
def plain_site(dovecot_version, site_daemon):
    marked = "namespace inbox {\nmailbox Held {\nspecial_use = \\Junk\n}\n"
    marked += "mailbox Gone {\nspecial_use = \\Trash\n}\n}"
    dovecot = Dovecot(marked, version=dovecot_version, lmtp=True)
    with closing(dovecot):
        copy_by_hand(dovecot, site_daemon.socket)
        with dovecot:
            yield dovecot
            assert not re.search("Error|Fatal|Panic|Warning: sieve", dovecot.log()), dovecot.log()


def test_moving_a_message_to_junk_has_its_near_copy_tagged_and_filed(require, new_dovecot):
    require("postfix", "spamc")
    dovecot = new_dovecot()
    with learning_daemon() as daemon:
        set_up(dovecot, daemon.config)
        main = f"smtpd_milters = inet:127.0.0.1:{daemon.port}\n"
        main += f"virtual_transport = lmtp:[127.0.0.1]:{dovecot.lmtp_port}"
        with dovecot, Postfix(main) as postfix:

            def send(raw, user):
                before = held(dovecot, user)
                with SMTP("127.0.0.1", postfix.port, "c.test", source_address=(OUTSIDE, 0)) as smtp:
                    smtp.sendmail("marta@example.org", user, raw.replace(b"\n", b"\r\n"))
                return wait_until(lambda: held(dovecot, user) - before, "delivery").pop()

            first = send(missed(0), BOB)
            assert first[0] == "INBOX"
            move(dovecot, BOB, first, "Junk")
            assert taught(daemon, BOB) == ["spam"], dovecot.log()
            wait_until(lambda: send(missed(1), BOB)[0] == "Junk", "a copy in Junk")
            assert send(missed(2), ALICE)[0] == "INBOX"

            move(dovecot, BOB, ("Junk", 1), "INBOX")
            assert taught(daemon, BOB) == ["ham"]
            wait_until(lambda: send(missed(1), BOB)[0] == "INBOX", "a copy in the inbox")

            daemon.kill()
            move(dovecot, ALICE, ("INBOX", 1), "Junk")
            assert folders_with_mail(dovecot, ALICE) == ["Junk"]


@pytest.mark.parametrize("deliver", [Dovecot.deliver_by_lmtp, Dovecot.deliver_by_lda])
@pytest.mark.parametrize(
    ("tag", "rule", "folder"),
    [
        (b"", None, "INBOX"),
        (TAG, None, "Junk"),
        (TAG, 'if address "from" "marta@example.org" { fileinto :create "Club"; }', "Club"),
        (TAG, 'if address "from" "marta@example.org" { fileinto "INBOX"; }', "INBOX"),
        (TAG, 'if address "from" "other@example.org" { fileinto :create "Club"; }', "Junk"),
        (TAG, "keep;", "Junk"),  # to Dovecot it means "on to the next script", as the manual says
    ],
)
def test_tagged_mail_is_filed_unless_the_users_own_rule_files_it(
    plain_site, site_daemon, deliver, tag, rule, folder
):
    user = new_user()
    if rule:
        give_script(plain_site, user, f'require ["fileinto", "mailbox"];\n{rule}')
    deliver(plain_site, tag + missed(), user)
    assert folders_with_mail(plain_site, user) == [folder]
    assert not taught(site_daemon, user)


@pytest.mark.parametrize(
    ("source", "target", "lesson"),
    [
        *(("INBOX", name, "spam") for name in ("Junk", "Held", "SPAM", "Junk E-mail", "Спам")),
        *(("INBOX", name, "") for name in ("Junkers", "Spam reports", "Shop.Junk", "Spam.Wrong")),
        *((name, "INBOX", "ham") for name in ("Junk", "Held", "Spam")),
        *(("Junk", name, "ham") for name in ("Clients.Junkers", "Spamalot", "Not spam", "Robin")),
        *(("Junk", name, "ham") for name in ("Trashigang", "Undeleted", "Ideas eliminadas 2")),
        *(("Junk", name, "") for name in ("Trash", "Gone", "Deleted Items", "Корзина", "bin")),
        *(("Junk", name, "") for name in ("Éléments supprimés", "Papierkorb.Alt", "Old.Corbeille")),
        *(("Junk", name, "") for name in ("Spam", "Junk.2026", "Old spam", "LearnSpam", "Спам.1")),
        ("Trash", "Junk", "spam"),
        ("Trash", "INBOX", ""),
        ("Junkers", "INBOX", ""),
    ],
)
def test_what_a_move_teaches(plain_site, site_daemon, source, target, lesson):
    assert lesson_of_a_move(plain_site, site_daemon, source, target) == lesson


def test_an_upload_teaches_only_in_junk(plain_site, site_daemon):
    user = new_user()
    with plain_site.login(user) as imap:
        imap.append("INBOX", chatter("kept"))
        imap.append("Junk", chatter("junked"))
    assert taught(site_daemon, user) == ["spam"]


@pytest.mark.parametrize(("variable", "role"), [("junk", Role.JUNK), ("trash", Role.NEITHER)])
def test_training_agrees_with_the_script_on_each_folder_name(variable, role):
    text = (DEPLOY / "learn.sieve").read_text(encoding="utf-8")
    names = re.findall(r"\|([^|\n]+)", re.search(f'"{variable}_names" "(.*?)"', text, re.S)[1])
    assert {role_of([name]) for name in names} == {role}


def test_the_mail_user_cannot_teach_outside_dovecot(plain_site, site_daemon):
    user = new_user()

    def call(groups):
        command = [plain_site.path / "postsift/postsift-learn", "spam", "someone-else"]
        identity = {"user": MAIL_UID, "group": MAIL_UID, "extra_groups": groups}
        subprocess.run(command, input=missed(), env={"USER": user}, **identity)
        return taught(site_daemon, user)

    assert call([]) == []
    assert call([GROUP]) == ["spam"]


def test_doctor_finds_nothing_wrong_with_a_copy_by_hand(plain_site, site_daemon):
    assert is_well(plain_site, site_daemon)
