import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import threading

import pytest

from spam_model.errors import PostsiftError
from spam_model.mailboxes import read_paths
from tests.support.stored_mail import SEPARATOR, mail, mbox, never_skipped, read, subjects, write

TWO = mbox(mail("a"), mail("b"))


def emlx(message, flags=1, size=None):
    plist = f"<?xml?><plist><dict><key>flags</key>\n<integer>{flags}</integer></dict></plist>"
    return b"%-10d\n" % (size or len(message)) + message + plist.encode()


@pytest.mark.parametrize("content", [TWO, b"", b"\x1f\x8b\x08junk", b"\0\xff", b"no header"])
def test_an_eml_file_is_one_message_byte_for_byte(tmp_path, monkeypatch, content):
    monkeypatch.chdir(write(tmp_path, {"x.EML": content}))
    assert [(m.raw, m.source) for m in read("./x.EML")] == [(content, "./x.EML")]


@pytest.mark.parametrize(
    ("content", "count"),
    [(TWO, 2), (gzip.compress(TWO), 2), (mail("a", "\n" + TWO.decode()), 1), (b"\0?", 1), (b"", 0)],
)
def test_standard_input_is_a_message_or_an_mbox(monkeypatch, content, count):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert len(read("-")) == count


def test_a_named_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[TWO], daemon=True).start()
    assert subjects(read(pipe)) == ["a", "b"]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_compression_is_told_by_content_and_may_have_several_members(tmp_path, pack):
    write(tmp_path, {"box": pack(TWO) + pack(mbox(mail("c")))})
    assert subjects(read(tmp_path / "box")) == ["a", "b", "c"]


def test_a_cut_off_archive_gives_what_it_has_and_is_named(tmp_path):
    many = mbox(*(mail(number, os.urandom(400).hex() + "\n") for number in range(100)))
    write(tmp_path, {"box": gzip.compress(many)[:-2000]})
    skipped = {}
    assert 90 < len(read(tmp_path / "box", skipped=skipped.__setitem__)) < 100
    assert "damaged" in skipped[str(tmp_path / "box")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"From the desk of Ann:\nbuy milk\n", "not mail"),
        (b"\x89PNG\r\n\x1a\n\0", "not mail"),
        (b"!BDN\0\0", "Outlook .pst"),
        (b"\xd0\xcf\x11\xe0\xa1", "Outlook .msg"),
        (b"PK\x03\x04", "zip"),
        (gzip.compress(b"name".ljust(257, b"\0") + b"ustar\0"), "unpack"),
        (b"2 M1e C65e6e0a8\n\x01\x02N", "mdbox"),
        (TWO.decode().encode("utf-16"), "UTF-16"),
    ],
)
def test_a_file_of_another_kind_is_refused_by_name(tmp_path, content, words):
    write(tmp_path, {"file": content, "box": TWO})
    with pytest.raises(PostsiftError, match=words):
        read_paths([tmp_path / "file"], never_skipped)
    skipped = {}
    assert len(list(read_paths([tmp_path / "file", tmp_path / "box"], skipped.__setitem__))) == 2
    assert words in skipped[str(tmp_path / "file")]


@pytest.mark.parametrize(
    ("name", "words"), [("gone", "No such file"), ("empty", "no mail"), ("photos", "not mail")]
)
def test_a_path_without_mail_fails_before_any_is_read(tmp_path, name, words):
    write(tmp_path, {"box": TWO, "photos/cat.png": b"\x89PNG", "empty/.DS_Store": b"x"})
    with pytest.raises(PostsiftError, match=words):
        read_paths([tmp_path / "box", tmp_path / name], never_skipped)


def test_an_empty_mbox_has_no_messages(tmp_path):
    assert read(write(tmp_path, {"box": b""}) / "box") == []


def test_a_folder_of_anything_is_read_in_a_fixed_order(tmp_path, caplog):
    files = {
        "dovecot-users.mbox": mbox(mail("list")),
        "mh/10": mail("ten"),
        "mh/9": SEPARATOR + mail("nine"),
        "mh/,8": mail("deleted"),
        "mh/.mh_sequences": b"cur: 9\n",
        "saved/._a.eml": b"\0\5",
        "saved/Thumbs.db": b"\xd0\xcf\x11\xe0",
        "saved/notes.txt": b"Buy milk.\n",
        os.fsdecode(b"saved/caf\xe9.eml"): mail("latin"),
    }
    write(tmp_path, files)
    (tmp_path / "saved/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "saved/pipe.eml")
    messages = read(tmp_path)
    assert subjects(messages) == ["list", "nine", "ten", "latin"]
    assert messages[-1].source.endswith(r"caf\xe9.eml")
    assert ["notes.txt" in line for line in caplog.messages] == [True]


def test_an_unreadable_file_is_named_and_the_run_goes_on(tmp_path):
    write(
        tmp_path, {"b.eml": mail("b"), "box/cur/1:2,": b"CRYPTED\x03\x07", "box/cur/2": mail("c")}
    )
    for link in ("a.eml", "box/cur/0"):
        (tmp_path / link).symlink_to("gone")
    skipped = {}
    assert subjects(read(tmp_path, skipped=skipped.__setitem__)) == ["b", "c"]
    assert len(skipped) == 3
    assert "encrypted" in skipped[f"{tmp_path}/box/cur/1:2,"]


def test_a_thunderbird_profile_gives_each_class_its_own_folders(tmp_path, caplog):
    folders = [
        "Inbox",
        "Inbox.sbd/Work",
        "Junk",
        "Junk.sbd/Old",
        "Family",
        "Sent",
        "Trash.sbd/Junk",
    ]
    write(tmp_path / "Mail/Local Folders", {name: mbox(mail(name)) for name in folders})
    write(tmp_path, {"prefs.js": b"//", "cache2/1": mail("cached"), "Mail/x/Inbox.msf": b"// mork"})
    assert len(read(tmp_path)) == len(folders)
    assert not caplog.messages
    assert subjects(read(tmp_path, "ham")) == ["Family", "Inbox", "Inbox.sbd/Work"]
    assert "Local Folders/Sent" in caplog.text
    assert subjects(read(tmp_path, "spam")) == ["Junk", "Junk.sbd/Old"]


def test_apple_mail_is_read_without_its_records(tmp_path):
    files = {
        "Messages/1.emlx": emlx(mail("a")),
        "Messages/2.emlx": emlx(mail("deleted"), flags=3),
        "Messages/3.partial.emlx": emlx(mail("b"), size=99_999),
        "Messages/4.emlx": emlx(mail("junk"), flags=1 << 24),
        "Attachments/3/2/enclosed.eml": mail("enclosed"),
    }
    write(tmp_path / "V10/INBOX.mbox/UUID/Data", files)
    assert [m.raw for m in read(tmp_path)] == [mail("a"), mail("b"), mail("junk")]
    assert subjects(read(tmp_path, "ham")) == ["a", "b"]


@pytest.mark.parametrize("folder", [".{}", ".INBOX.{}", "{}"])
def test_a_maildir_gives_each_class_its_own_folders(tmp_path, folder):
    names = ["Junk", "Trash", "Entw&APw-rfe", "Work", "Spam reports"]
    write(tmp_path, {f"{folder.format(name)}/cur/1:2,S": mail(name) for name in names})
    files = {"cur/1:2,S": "inbox", "cur/2:2,ST": "trashed", "cur/3:2,D": "draft", "tmp/4": "half"}
    write(tmp_path, {name: mail(subject) for name, subject in files.items()})
    assert len(read(tmp_path)) == len(names) + 2
    assert subjects(read(tmp_path, "ham")) == ["inbox", "Work"]
    assert subjects(read(tmp_path, "spam")) == ["Junk"]
    assert subjects(read(tmp_path / folder.format("Trash"), "spam")) == ["Trash"]
    assert subjects(read(tmp_path / "cur", "spam")) == ["inbox"]


def test_a_takeout_folder_goes_by_labels_and_not_by_its_file_name(tmp_path):
    labels = ["Inbox", "Spam", "[Imap]/Trash", "Inbox,Phishing course"]
    box = mbox(*(mail(label, fields=f"X-Gmail-Labels: {label}\n") for label in labels))
    write(tmp_path, {"Mail/All mail Including Spam and Trash.mbox": box})
    assert subjects(read(tmp_path, "ham")) == ["Inbox"]
    assert subjects(read(tmp_path, "spam")) == ["Spam"]


def test_a_spam_trap_with_an_empty_junk_folder_is_all_spam(tmp_path):
    write(tmp_path, {"new/1": mail("a"), ".Offers/new/1": mail("b"), ".Junk/cur/1:2,T": b""})
    assert [m.spam for m in read(tmp_path, "spam")] == [True, True]


def test_a_folder_with_only_the_other_class_is_an_error(tmp_path):
    with pytest.raises(PostsiftError, match="name one directly"):
        read(write(tmp_path, {"Junk": TWO}), "ham")


def test_a_maildir_file_is_a_message_whatever_it_holds(tmp_path):
    write(tmp_path, {"cur/1": TWO, "cur/2": b"\0", "cur/3": b""})
    assert [m.raw for m in read(tmp_path)] == [TWO, b"\0", b""]
    assert [m.raw for m in read(tmp_path / "cur/2")] == [b"\0"]


def test_messages_renamed_while_we_read_are_read_once(tmp_path):
    write(tmp_path, {f"new/{name}": mail(name) for name in "abcd"})
    messages = read_paths([tmp_path], never_skipped)
    first = next(messages)
    for name, flags in zip("abc", ["S", "S", "ST"], strict=True):
        (tmp_path / "new" / name).rename(tmp_path / f"cur/{name}:2,{flags}")
    assert subjects([first, *messages]) == ["a", "b", "d"]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_spamassassin_report_is_unwrapped_only_for_a_class(tmp_path, line_end):
    parts = (
        "\n--=_1\nContent-Type: text/plain\n\nSpam detection software says so.\n"
        "\n--=_1\nContent-Type: message/rfc822; x-spam-type=original\n\n"
        f"{mail('original').decode()}\n--=_1--\n"
    )
    report = mail("[SPAM]", parts, 'Content-Type: multipart/mixed;\n boundary="=_1"\n')
    write(tmp_path, {"a.eml": report.replace(b"\n", line_end)})
    assert read(tmp_path, "spam")[0].raw == mail("original").replace(b"\n", line_end)
    assert subjects(read(tmp_path)) == ["[SPAM]"]


def test_importing_loads_no_imap_or_table_library():
    code = "import sys, spam_model.mailboxes; print({'imapclient', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
