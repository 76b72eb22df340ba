"""Who sent it, as a site sees it: real Postfix, real unbound, and signatures made by dkimpy.

All runs in a network namespace that has only loopback, where a client can take a public address.
"""

import email
import random
import re
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass

import dkim
import pytest

from milter.admin.setups import SETUPS, setup_files
from tests.support.daemon import Daemon, wait_until
from tests.support.network import entered, ip
from tests.support.postfix import Postfix
from tests.support.sender_scenarios import LETTER, Arrival, four_ways, records, results_in
from tests.support.signing import SELECTORS, key_pair, signed
from tests.support.smtp import SPAM, Talk, stuffed
from tests.support.unbound import Unbound

NAME = "mx.example.test"
GATEWAY = "203.0.113.25"
SPAMD_PORT, LOOPBACK_TRUSTING_PORT = 783, 784
REINJECTING = ("before-queue", "after-queue")
"""Their mail comes back to Postfix from loopback, as the topmost Received then says."""
MAX_MESSAGE_BYTES = 100_000
PORTS = {name: 2000 + 10 * n for n, name in enumerate([*SETUPS, "milter 2", "strict", "trial"])}
"""Each stands for port 25 of one set-up, whose own ports are the next three."""
MILTERS = {
    "milter": f'spamd = "127.0.0.1:{SPAMD_PORT}"',
    "strict": f"""allow = ["bank.test"]\nreject_forged = true\ntrusted_relays = ["{GATEWAY}"]
        max_message_bytes = {MAX_MESSAGE_BYTES}""",
    "trial": f"""reject_forged = true\ntrial = true
        spamd = "127.0.0.1:{LOOPBACK_TRUSTING_PORT}"\ntrusted_relays = ["127.0.0.1"]""",
}
RESULTS = {
    "true": {"dkim": "pass", "spf": "pass", "dmarc": "pass"},
    "forwarded": {"dkim": "pass", "spf": "fail", "dmarc": "pass"},
    "list-altered": {"dkim": "pass fail", "spf": "pass", "dmarc": "fail"},
    "forged": {"dkim": "none", "spf": "fail", "dmarc": "fail"},
}
FORMS = [f"{head}/{body}" for head in ("simple", "relaxed") for body in ("simple", "relaxed")]
WAYS = four_ways()


@dataclass
class Site:
    postfix: Postfix
    daemons: dict[str, Daemon]

    def deliver(self, setup, arrival):
        assert send(PORTS[setup], arrival).startswith(b"250")
        [copy] = self.postfix.wait_for(1)
        return copy


def send(port, arrival):
    with Talk(port, source=arrival.client) as talk:
        envelope = f"EHLO {arrival.helo}\nMAIL FROM:<{arrival.sender}>\nRCPT TO:<bob@example.test>"
        assert talk.say(*envelope.encode().splitlines(), b"DATA").startswith(b"354")
        return talk.send(stuffed(arrival.message))


def moved(setup, port):
    """The files of deploy/postfix on other ports, so that one Postfix can hold every set-up."""
    ports = {"25": port, "8891": port + 1, "10025": port + 2, "10026": port + 3}
    files = {
        name: re.sub(r"(?<=\d):(\d+)|(?<=\]):(\d+)", lambda m: f":{ports[m[1] or m[2]]}", text)
        for name, text in setup_files(setup).items()
    }
    options = re.findall(r"(?m)^smtpd_milters = .*", files["main.cf"])
    master = files.get("master.cf", "smtp inet n - n - - smtpd\n")
    master += "".join(f"  -o {{ {option} }}\n" for option in options)
    return files["postsift.toml"], re.sub(r"(?m)^smtp inet", f"{port} inet", master)


@pytest.fixture(scope="module")
def site(require, tmp_path_factory):
    require("postfix", "unbound", "ip", root=True)
    with entered(), ExitStack() as stack:
        ip("route add local 203.0.113.0/24 dev lo")
        dns = stack.enter_context(Unbound(tmp_path_factory.mktemp("dns"), records()))
        masters, daemons = [], {}
        for name in dict.fromkeys([*SETUPS, *MILTERS]):
            config, master = moved("milter" if name in MILTERS else name, PORTS[name])
            config += f'hostname = "{NAME}"\ndns = ["{dns.address}"]\n{MILTERS.get(name, "")}\n'
            folder = tmp_path_factory.mktemp("daemon")
            daemons[name] = stack.enter_context(Daemon(folder, config=config))
            masters.append(master)
        masters.append(f"{PORTS['milter 2']} inet n - n - - smtpd -o milter_protocol=2")
        masters.append(f"  -o smtpd_milters=inet:127.0.0.1:{PORTS['milter'] + 1}")
        yield Site(stack.enter_context(Postfix(master="\n".join(masters))), daemons)


def results_headers(copy):
    values = email.message_from_bytes(copy).get_all("Authentication-Results", [])
    return [" ".join(str(value).split()) for value in values]


def results(copy):
    [value] = results_headers(copy)
    assert value.startswith(f"{NAME}; ")
    return results_in(value)


def is_tagged(copy):
    return email.message_from_bytes(copy)["X-Spam-Flag"] == "YES"


def spamc(copy, port):
    command = ["spamc", "-x", "-d", "127.0.0.1", "-p", str(port)]
    return subprocess.run(command, input=copy, capture_output=True, check=True).stdout


def dkimpy_passes(message):
    def key(name, timeout):
        return key_pair(name.partition(b".")[0].decode())[1].encode()

    return dkim.verify(message, dnsfunc=key)


@pytest.mark.parametrize("way", RESULTS)
@pytest.mark.parametrize("setup", [*SETUPS, "milter 2"])
def test_each_way_gets_its_results_and_verdict_and_spamd_agrees(site, require, setup, way):
    require("spamc")
    delivered = site.deliver(setup, WAYS[way])
    port = LOOPBACK_TRUSTING_PORT if setup in REINJECTING else SPAMD_PORT
    for copy in (delivered, spamc(delivered, port)):
        assert results(copy) == RESULTS[way]
        assert f"iprev=pass policy.iprev={WAYS[way].client}" in results_headers(copy)[0]
        assert is_tagged(copy) == (RESULTS[way]["dmarc"] == "fail")


@pytest.mark.parametrize(("way", "dmarc"), [("true", "pass"), ("forged", None)])
def test_spamd_fails_nothing_that_last_came_from_loopback(site, require, way, dmarc):
    require("spamc")
    copy = spamc(site.deliver("after-queue", WAYS[way]), SPAMD_PORT)
    assert results(copy).get("dmarc") == dmarc


def odd_message(chance, gaps):
    """`gaps` are what may follow a header's colon."""

    def text(spaces, most):
        words = [b"minutes", b"caf\xc3\xa9", b"\xff\xfe", b"a:b", b".", b"x" * 150]
        return b"".join(
            chance.choice(words) + chance.choice(spaces) for _ in range(chance.randrange(most))
        )

    def field(name):
        value = text(
            [b" ", b"  ", b"\t", b"\r\n ", b" \r\n\t", b"\r\n \t "], chance.choice([2, 40])
        )
        return name + b":" + chance.choice(gaps) + value + chance.choice([b"end", b"end \t"])

    names = [b"Subject", b"X-Note", b"x-NOTE", b"List-Help", b"Organization"]
    fields = [b"FROM:" + chance.choice(gaps) + b"Ann\r\n\t <ann@bank.test>", *map(field, names)]
    fields += [b"X-Empty:" + chance.choice(gaps), b"X-Long: " + b"y" * chance.choice([990, 3000])]
    chance.shuffle(fields)
    body = text([b" ", b" \t", b"\r\n", b" \r\n", b"\r\n\r\n"], chance.choice([1, 60, 4000]))
    ending = chance.choice([b"\r\n", b"\r\n\r\n\r\n", b"\r\n \r\n"]) if body else b""
    signed_names = [*names, b"from", b"from", b"x-empty", b"x-long", b"x-absent"]
    return b"\r\n".join(fields) + b"\r\n\r\n" + body + ending, signed_names


@pytest.mark.parametrize("forms", FORMS)
@pytest.mark.parametrize("setup", [*SETUPS, "milter 2"])
def test_dkim_agrees_with_dkimpy_however_the_message_is_written(site, setup, forms):
    chance = random.Random(f"{setup} {forms}")
    gaps = [b"", b" ", b"  ", b"\t", b" \t", b"\r\n ", b" \r\n\t"]
    if setup == "milter 2" and forms.startswith("simple"):
        gaps = [gap for gap in gaps if gap.startswith(b" ")]  # the protocol does not tell of others
    changes = [(b"Ann\r\n", b"Ann \r\n"), (b"FROM:", b"From:"), (b"y\r\n", b"z\r\n")]
    changes += [(b"\r\n\r\n", b"\r\n\r\n "), (b"\r\n\r\n", b"\r\nX-Absent: now\r\n\r\n")]
    sent = {}
    for number in range(30 if setup.startswith("milter") else 5):
        message, names = odd_message(chance, gaps)
        selector = chance.choice(list(SELECTORS))
        message = signed(message, "bank.test", selector, forms, include_headers=names)
        if number % 3 == 2:
            message = message.replace(*chance.choice(changes), 1).removesuffix(b"\r\n") + b"\r\n"
        sent[f"<{number}@bank.test>"] = message
        assert send(PORTS[setup], Arrival(message, f"{number}@bank.test")).startswith(b"250")
    for copy in site.postfix.wait_for(len(sent)):
        message = sent[email.message_from_bytes(copy)["Return-Path"]]
        holds = dkimpy_passes(message)
        assert results(copy)["dkim"] == ("pass" if holds else "fail"), message
        assert dkimpy_passes(copy) == holds, message


@pytest.mark.parametrize("setup", [*SETUPS, "milter 2"])
def test_results_in_our_name_go_in_any_spelling_and_others_stay(site, setup):
    forged = [
        f"Authentication-Results: {NAME}",
        f"authentication-results:{NAME.upper()}",
        f"AUTHENTICATION-RESULTS \t: {NAME}.",
        f"Authentication-Results:\r\n\t{NAME} 1",
        f"Authentication-Results: (a (nested) comment) {NAME}(more)",
        f'Authentication-Results: "{NAME}"',
        f"Authentication-Results: {NAME}/4F1A2B",
        "Authentication-Results: =?utf-8?q?mx.example.test?=",
    ]
    others = [f"{name}; spf=none" for name in ("a.test", f"x{NAME}", f"{NAME}.a.test")]
    fields = [f"{start}; dmarc=pass header.from=claimed.test" for start in forged]
    for place, value in zip((0, 3, 10), others, strict=True):
        fields.insert(place, f"Authentication-Results: {value}")
    message = "".join(f"{field}\r\n" for field in fields).encode() + LETTER
    copy = site.deliver(setup, WAYS["forged"]._replace(message=message))
    ours, *rest = results_headers(copy)
    assert (results_in(ours), rest) == (RESULTS["forged"], others)
    assert b"claimed.test" not in copy


def test_an_allowed_domain_needs_no_other_software_and_helps_no_forger(site):
    spam = LETTER + SPAM.rpartition(b"Ann\r\n")[2]
    assert is_tagged(site.deliver("milter", Arrival(spam)))
    by_dkim = WAYS["forwarded"]._replace(message=signed(spam, "bank.test"))
    for arrival in (Arrival(spam), by_dkim):
        assert b"X-Spam-Score: -100" in site.deliver("strict", arrival)
    assert send(PORTS["strict"], WAYS["forged"]._replace(message=spam)).startswith(b"550")


def test_forged_mail_is_refused_if_so_set_but_not_in_a_trial(site):
    assert send(PORTS["strict"], WAYS["forged"]).startswith(b"550 5.7.1")
    assert is_tagged(site.deliver("trial", WAYS["forged"]))
    site.daemons["trial"].wait_for_log("cause=would-reject")


def test_behind_a_trusted_relay_the_client_is_the_one_before_it(site):
    main = f"""myhostname = gateway.example.test\nvirtual_mailbox_domains =
relay_domains = example.test\nrelay_transport = smtp:[127.0.0.1]:{PORTS["strict"]}
smtp_bind_address = {GATEWAY}"""
    trace = b"Received: from mail.bank.test (mail.bank.test [203.0.113.9]) by a.test with SMTP\r\n"
    with Postfix(main, "smtp unix - - n - - smtp") as gateway:
        for way in ("true", "forwarded"):
            assert send(gateway.port, WAYS[way]).startswith(b"250")
            assert results(*site.postfix.wait_for(1)) == RESULTS[way]
        send(gateway.port, WAYS["forged"]._replace(message=trace + LETTER))
        wait_until(lambda: "said: 550 5.7.1" in gateway.log(), "the refusal")


@pytest.mark.parametrize(("way", "dmarc"), [("true", "pass"), ("forwarded", None)])
def test_a_message_that_is_seen_in_part_never_fails_dmarc(site, way, dmarc):
    message = signed(LETTER + b"See you.\r\n" * (MAX_MESSAGE_BYTES // 9), "bank.test")
    copy = site.deliver("strict", WAYS[way]._replace(message=message))
    assert (results(copy)["dkim"], results(copy).get("dmarc")) == ("neutral", dmarc)
    assert dkimpy_passes(copy)
    assert not is_tagged(copy)
