import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from spam_model.features.extraction import GTUBE
from tests.support.sorted_mail import folder, message, messages, refusal, run, sorted_folders

MARKUP = '<script>document.title="ran"</script><img src="x">'


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def known_mail(tmp_path_factory):
    """Ham: 3 passed and 1 flagged. Spam: 1 passed, and 2 flagged that are the same."""
    path = tmp_path_factory.mktemp("known")
    ham = [*messages(False, range(3)), message(False, 3, MARKUP, GTUBE)]
    spam = [message(False, 4), *[message(True, 5, "免费发票", GTUBE)] * 2]
    return ["--ham", folder(path / "ham", ham), "--spam", folder(path / "spam", spam)]


@pytest.fixture(scope="module")
def report(known_mail, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.touch(0o644)
    assert run("evaluate", *known_mail, "--report", path).exit_code == 0
    return path


def test_every_message_is_counted(known_mail):
    figures = json.loads(run("evaluate", "--json", *known_mail).stdout)
    assert figures["confusion_matrix"] == {
        "true_negatives": 3,
        "false_positives": 1,
        "false_negatives": 1,
        "true_positives": 2,
    }
    assert (figures["ham"], figures["spam"], figures["duplicates"]) == (4, 3, 1)
    assert figures["accuracy"] == pytest.approx(5 / 7)
    assert figures["at_probability_0.5"]["recall"] == pytest.approx(2 / 3)
    assert "71.43%" in run("evaluate", *known_mail).stdout


def test_an_undefined_figure_is_null(tmp_path):
    table = tmp_path / "texts.csv"
    table.write_text("label,text\nham,thanks for the patch\nspam,I think the patch is wrong\n")
    assert json.loads(run("evaluate", "--json", "--csv", table).stdout)["precision"] is None


def test_one_class_is_refused(tmp_path):
    arguments = sorted_folders(tmp_path, range(2))
    assert "both classes" in refusal(run("evaluate", *arguments[:2]))
    (tmp_path / "empty.mbox").touch()
    assert "no spam" in refusal(run("evaluate", *arguments[:3], tmp_path / "empty.mbox"))


def test_evaluating_imports_nothing_of_the_train_extra(known_mail):
    command = [sys.executable, "-X", "importtime", "-m", "milter.cli", "evaluate", *known_mail]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split()[-1].partition(".")[0] for line in log.splitlines()}
    assert "numpy" in imported
    assert not imported & {"tensorflow", "sklearn", "scipy", "pandas", "matplotlib", "jinja2"}


def test_the_report_is_private_even_if_the_file_was_not(report):
    assert report.stat().st_mode & 0o777 == 0o600


def test_the_report_loads_nothing_and_keeps_mail_as_text(report):
    page = Elements(report.read_text())
    assert MARKUP in page.text
    assert "发票" in page.text.split()  # as a word of the cloud
    assert not {tag for tag, _ in page.found} & {"script", "link", "a", "iframe"}
    sources = [attributes["src"] for tag, attributes in page.found if tag == "img"]
    assert sources
    assert all(source.startswith("data:image/") for source in sources)
    assert any("default-src 'none'" in found.get("content", "") for _, found in page.found)


def test_a_report_never_replaces_mail(known_mail):
    victim = known_mail[1] / "0000.eml"
    assert "not an HTML page" in refusal(run("evaluate", *known_mail, "--report", victim))
    assert victim.read_bytes() == message(False, 0)
