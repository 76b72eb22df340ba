import os
import time

import pytest

from spam_model.errors import PostsiftError
from spam_model.mailboxes.mail_root import OWN_VERDICT_WEIGHT, find_folders, read_folders, read_sent
from tests.support.stored_mail import mail, mbox, never_skipped, subjects, write

OLD = "1700000000.M{}.host:2,{}"
TAG = "X-Spam-Flag: YES\n"


def learnt(root, skipped=never_skipped):
    messages = list(read_folders(find_folders(root), skipped))
    return {s: (m.spam, m.weight) for s, m in zip(subjects(messages), messages, strict=True)}


@pytest.mark.parametrize(
    ("inbox", "junk", "user"),
    [
        ("bob", "bob/.Junk", "bob"),
        ("bob/Maildir", "bob/Maildir/.INBOX.Spam", "bob"),
        ("john.doe/.maildir", "john.doe/.maildir/.Junk E-mail", "john.doe"),
        ("example.org/Bob", "example.org/Bob/.&BCEEPwQwBDw-", "bob@example.org"),
        ("example.org/b/bob/mail", "example.org/b/bob/mail/.Ind&AOk-sirables", "bob@example.org"),
        ("bob@example.org/INBOX", "bob@example.org/Correo no deseado", "bob@example.org"),
        ("bob/Maildir", "bob/Maildir/垃圾邮件", "bob"),
    ],
)
def test_users_and_their_folders_are_found_in_the_usual_layouts(tmp_path, inbox, junk, user):
    write(tmp_path, {f"{inbox}/cur/1": mail("a"), f"{junk}/new/1": mail("b")})
    found = [(folder.user, folder.path, folder.spam) for folder in find_folders(tmp_path)]
    assert found == [(user, tmp_path / junk, True), (user, tmp_path / inbox, False)]


def test_odd_user_names_are_not_taken_for_folders(tmp_path, caplog):
    write(tmp_path / "example.org", {f"{u}/cur/1": mail(u) for u in ("bob", "mail", "spam")})
    assert [folder.user for folder in find_folders(tmp_path)] == [
        "bob@example.org",
        "mail@example.org",
    ]
    assert "spam trap" in caplog.text


def test_only_a_users_own_judgement_counts_in_full(tmp_path):
    files = {
        f"cur/{OLD.format(1, 'S')}": mail("kept"),
        f"cur/{OLD.format(2, '')}": mail("unread"),
        f"cur/{int(time.time()) - 6 * 86400}.M3.host:2,S": mail("recent"),
        f"cur/{OLD.format(4, 'S')}": mail("fetched back", fields=TAG),
        f"cur/{OLD.format(5, 'Sb')}": mail("marked as junk"),
        "dovecot-keywords": b"0 $NotJunk\n1 $Junk\n",
        ".Archive/cur/1:2,S": mail("archived"),
        ".Archive/new/2": mail("filed by a rule"),
        ".Junk/cur/1:2,": mail("moved", fields="X-Spam-Status: No, score=1.0\n"),
        f".Junk/cur/{OLD.format(2, 'S')}": mail("tagged and read", fields=TAG),
        ".Junk/new/3": mail("tagged", fields="X-Spam-Status: Yes, score=9.0\n"),
    }
    for name in ("Trash", "Sent Items", "Brouillons", "Trash.Junk", "Old spam"):
        files[f".{name}/cur/{OLD.format(1, 'S')}"] = mail(name)
    write(tmp_path / "bob", files)
    assert learnt(tmp_path) == {
        "kept": (False, 1),
        "fetched back": (False, 1),
        "archived": (False, 1),
        "moved": (True, 1),
        "tagged and read": (True, OWN_VERDICT_WEIGHT),
        "tagged": (True, OWN_VERDICT_WEIGHT),
    }


def test_tagged_mail_is_not_ham_where_it_is_delivered_to_the_inbox(tmp_path):
    files = {OLD.format(1, "S"): mail("a"), OLD.format(2, "S"): mail("b", fields=TAG)}
    write(tmp_path / "bob/cur", files)
    assert list(learnt(tmp_path)) == ["a"]


def tagged(folder, *days, flags="S"):
    names = {day: f"{folder}/{1700000000 + day * 86400}.M1.host:2,{flags}" for day in days}
    return {name: mail(f"day {day}", fields=TAG) for day, name in names.items()}


@pytest.mark.parametrize(
    ("inbox", "junk", "wanted"),
    [
        pytest.param(tagged("cur", 1, 2, 3, 12), range(10, 12), ["day 12"], id="a later rule"),
        pytest.param(tagged("cur", 2, 3, 4), [1, 5], [], id="a few moved by hand"),
        pytest.param(tagged("cur", 3) | tagged("cur", 4, 5, flags=""), [1, 2], [], id="unread"),
    ],
)
def test_tagged_mail_that_no_rule_filed_is_not_ham_for_some_in_junk(tmp_path, inbox, junk, wanted):
    write(tmp_path / "bob", inbox | tagged(".Junk/cur", *junk))
    assert [subject for subject, (spam, _) in learnt(tmp_path).items() if not spam] == wanted


def test_a_store_of_mboxes_is_read(tmp_path):
    inbox = mbox(mail("read", fields="Status: RO\n"), mail("unread", fields="Status: O\n"))
    write(tmp_path / "bob/mail", {"inbox": inbox, "Junk": mbox(mail("junk"))})
    assert learnt(tmp_path) == {"read": (False, 1), "junk": (True, 1)}


def test_no_link_leads_out_of_the_store(tmp_path):
    outside = write(tmp_path / "outside", {"cur/1": mail("secret")})
    store = write(tmp_path / "store", {f"bob/.{n}/cur/1": mail(n) for n in ("Junk", "Spam")})
    (store / "eve").symlink_to(outside)
    (store / "bob/.Spams").symlink_to(outside)
    (store / "bob/.Junk/cur/2").symlink_to(outside / "cur/1")
    os.mkfifo(store / "bob/.Junk/cur/3")
    folders = find_folders(store)
    (store / "bob/.Spam").rename(tmp_path / "aside")
    (store / "bob/.Spam").symlink_to(outside)
    skipped = {}
    assert subjects(read_folders(folders, skipped.__setitem__)) == ["Junk"]
    assert len(skipped) == 2


@pytest.mark.parametrize(("name", "words"), [("gone", "no such folder"), (".", "no user's mail")])
def test_a_root_without_mail_is_an_error(tmp_path, name, words):
    with pytest.raises(PostsiftError, match=words):
        find_folders(tmp_path / name)


def test_sent_mail_is_what_lies_in_and_below_each_users_sent_folder(tmp_path):
    sent = ["Sent", "Sent.2024", "INBOX.Gesendete Objekte", "[Gmail].Sent Mail"]
    others = ["Trash.Sent", "Drafts", "Outbox", "Junk", "Archive", "[Gmail].All Mail"]
    files = {f"bob/.{name}/cur/1:2,S": mail(name) for name in sent + others}
    files |= {f"bob/.Sent/cur/2{flag}:2,{flag}": mail("draft or deleted") for flag in "DT"}
    files |= {"bob/cur/1": mail("in"), "ann/mail/inbox": mbox(mail("in"))}
    write(tmp_path / "example.org", files | {"ann/mail/sent-mail": mbox(mail("mbox"))})
    messages = list(read_sent(tmp_path, never_skipped, 0))
    found = {s: m.user for s, m in zip(subjects(messages), messages, strict=True)}
    assert found == dict.fromkeys(sent, "bob@example.org") | {"mbox": "ann@example.org"}


def test_old_sent_mail_is_left_out_and_if_its_file_shows_its_age_not_even_opened(tmp_path):
    unreadable = b"\x1f\x8b\x08 damaged gzip"
    files = {
        OLD.format(1, "S"): unreadable,
        "touched": unreadable,
        "copied": mail("old", fields="Date: Tue, 5 Mar 2024 09:30:00 +0000\n"),
        "new": mail("new"),
    }
    folder = write(tmp_path / "bob/.Sent/cur", files)
    write(tmp_path, {"bob/cur/1": mail("in")})
    os.utime(folder / "touched", (1.7e9, 1.7e9))
    assert subjects(read_sent(tmp_path, never_skipped, time.time() - 86400)) == ["new"]
    skipped = {}
    assert subjects(read_sent(tmp_path, skipped.__setitem__, 0)) == ["old", "new"]
    assert len(skipped) == 2


def test_no_link_passes_for_sent_mail(tmp_path):
    outside = write(tmp_path / "outside", {"cur/1": mail("secret")})
    store = write(tmp_path / "store", {"bob/cur/1": mail("in"), "bob/.Sent/cur/1": mail("own")})
    (store / "bob/.Sent Items").symlink_to(outside)
    (store / "bob/.Sent/cur/2").symlink_to(outside / "cur/1")
    assert subjects(read_sent(store, lambda *_: None, 1)) == ["own"]
