import re
from dataclasses import fields, replace
from pathlib import Path

import pytest

from milter.cli.serve import serve
from milter.config.endpoints import TcpAddress
from milter.config.loader import load_settings
from milter.config.settings import OutgoingLimits, Settings, Thresholds
from milter.daemon.plan import doubts, make_plan
from spam_model.errors import PostsiftError

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "deploy/postsift.toml"
NAMES = {field.name for field in fields(Settings)}


@pytest.fixture
def load(tmp_path):
    (tmp_path / "rules.d").mkdir()

    def load(text, **flags):
        path = tmp_path / "postsift.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(path, **flags)

    return load


def uncommented(text):
    return re.sub(r"^#(?=[\w\[])", "", text, flags=re.M)


def test_the_shipped_config_can_be_served():
    assert [listener.name for listener in make_plan(load_settings(SHIPPED)).listeners] == ["milter"]


def test_the_shipped_config_shows_every_setting_with_a_valid_value(load):
    text = uncommented(SHIPPED.read_text())
    assert [rule.name for rule in load(text).rules] == ["PARCEL_WAVE"]
    assert set(re.findall(r"^\[?(\w+)(?: =|\.)", text.partition("\n[[rules]]")[0], re.M)) == (
        NAMES - {"logins", "rules"} | {field.name for field in fields(OutgoingLimits)}
    )
    assert load(text).domains == {"example.org": Thresholds(4.0, 12.0)}


def test_the_defaults_that_the_shipped_config_shows_are_the_real_ones(load):
    blocks = [b for b in SHIPPED.read_text().split("\n\n") if "for example" not in b.lower()]
    assert replace(load(uncommented("\n".join(blocks))), state=None, milter=None) == Settings()


def test_every_flag_of_serve_is_a_setting():
    assert {parameter.name for parameter in serve.params} - NAMES == {"config"}


def test_flags_win_and_domains_inherit_from_them(load):
    settings = load('reject_at = 20\n[domains."Example.ORG"]\ntag_at = 3', reject_at=8.0)
    assert settings.domains == {"example.org": Thresholds(3.0, 8.0)}


def test_flags_can_turn_off_what_the_file_turns_on(load):
    flags = serve.make_context("serve", ["--reject-at", "off", "--no-trial"]).params
    settings = load(
        "reject_at = 10\ntrial = true", reject_at=flags["reject_at"], trial=flags["trial"]
    )
    assert settings == Settings()
    assert serve.make_context("serve", []).params["trial"] is None


def test_rejecting_what_is_not_even_tagged_is_doubted(load):
    assert not list(doubts(load("reject_at = 5")))
    (doubt,) = doubts(load('reject_at = 10\n[domains."example.org"]\ntag_at = 20'))
    assert "reject_at (10) is below tag_at (20) for example.org" in doubt


def test_a_flag_for_a_next_hop_replaces_the_files(load):
    assert load('relay = "127.0.0.1:26"', deliver_to="box").relay is None


def test_a_bare_port_is_on_loopback_and_a_path_starts_at_the_file(load, tmp_path):
    settings = load('milter = 8891\nspamd = "unix:run/s"\nlisten = "[::1]:25"')
    assert settings.milter == TcpAddress("127.0.0.1", 8891)
    assert settings.spamd == tmp_path / "run/s"
    assert str(settings.listen) == "[::1]:25"
    assert load('milter = "local:~/m"').milter == Path.home() / "m"


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load(b"\xef\xbb\xbfworkers = 2\r\ntrial = true\r\n") == load("workers = 2\ntrial = true")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "# rejet_at = 1\n\nrejet_at = 9",
            "line 3: rejet_at: no such setting. The nearest is reject_at",
        ),
        ("Reject-At = 9", "line 1: Reject-At: no such setting. The nearest is reject_at"),
        ('tag_at = 4\n[domains."a.org"]\ntag_at = "x"', "line 3: tag_at: expected a number"),
        ('[domains."a.org"]\nworkers = 2', "line 2: workers: a domain cannot have its own"),
        ("[domains.a.org]\ntag_at = 4", "name in quotes"),
        ("\nworkers = 0", "line 2: workers: expected a whole number above 0"),
        ("workers = true", "expected a number"),
        ("reject_at = nan", "expected a number"),
        ("tag_at = 4.95", "at most one decimal"),
        ('trial = "yes"', "true or false"),
        ('milter = "localhost"', "expected HOST:PORT"),
        ('block = ["300.1.1.1"]', "expected a network"),
        ('allow = ["192.0.2.0/2"]', "the host 192.0.2.0 or the network 192.0.0.0/2"),
        ('milter = ["/run/m.sock"]', "one line of text"),
        ('milter = "tcp://127.0.0.1:8891"', "expected HOST:PORT"),
        ('relay = "mx..example.org:25"', "expected HOST:PORT"),
        ('relay = "::1:25"', "expected HOST:PORT"),
        ('state = "~no-such-user/state"', "no user's home folder"),
        ('trusted_verifiers = "a.org, b.org"', "each name in its own quotes"),
        ('reject_at = "never"', 'To turn it off, write "off"'),
        ("workers = 1" + "0" * 400, "expected a number"),
        ("workers = 1\nworkers = 2\n", "set twice"),
        ("workers =\xa02", "U+00A0"),
        ('block = ["Ann <ann@example.org>"]', "expected ann@example.org"),
        ('subject_tag = "a\\r\\nBcc: x"', "one line"),
        ("workers = ", "not valid TOML"),
        ("workers = 2".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(load, text, expected):
    with pytest.raises(PostsiftError, match=re.escape(expected)):
        load(text)
