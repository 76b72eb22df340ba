"""The sender checks as an administrator meets them: check, status, doctor, history and metrics."""

import json
import subprocess
from urllib.request import urlopen

import pytest

from milter.admin.sender_checks import examine_lists
from milter.config.loader import load_settings
from milter.pipeline.condition import Condition
from spam_model.errors import PostsiftError
from tests.support import milter_client
from tests.support.daemon import POSTSIFT, Daemon, free_port, wait_until
from tests.support.milter_client import MilterClient, added_headers, packet
from tests.support.senders import BANK, FORGER, KEY, LISTED, RECORDS, letter
from tests.support.signing import signed
from tests.support.unbound import Unbound, txt


def run(*words):
    done = subprocess.run([*POSTSIFT, *map(str, words)], capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def send(port, raw, client, sender="a@bank.test"):
    with MilterClient(port, client) as milter:
        mail = packet(b"M", b"<%b>\0" % sender.encode()) + packet(b"R", b"<bob@example.test>\0")
        milter.socket.sendall(mail + milter_client.content(raw))
        return added_headers(milter.end())


def test_check_asks_dns_only_when_told_to(unbound, tmp_path):
    config, message = tmp_path / "postsift.toml", tmp_path / "message.eml"
    config.write_text(f'dns = ["{unbound.address}"]\nallow = ["bank.test"]\nhostname = "mx.test"')
    trace = (
        "Authentication-Results: mx.test; dkim=pass header.d=bank.test (postsift: DKIM_PASS)\n"
        f"Return-Path: <a@bank.test>\nReceived: from a.test (unknown [{BANK}]) by mx\n"
    )
    message.write_bytes(letter(more=trace).replace(b"\r\n", b"\n"))

    def check(*options):
        return json.loads(run("check", "--json", "--config", config, *options, message))

    asked = len(unbound.queries())
    assert check()["score"] > -100
    assert "not counted here" in run("check", "--explain", "--config", config, message)
    run("evaluate", "--config", config, "--ham", message, "--spam", message)
    assert len(unbound.queries()) == asked
    assert check("--dns")["score"] == check("--dns", unbound.address)["score"] == -100
    forged = check("--client", FORGER, "--helo", "pc", "--sender", "<a@evil.test>", "--dns")
    assert forged["action"] == "tag" and "spf=pass smtp.mailfrom=evil.test" in str(forged)
    assert {"name": "HELO_INVALID", "detail": "pc"} in forged["findings"]


@pytest.mark.parametrize(
    "line",
    [
        'dns = "localhost"',
        "dns = []",
        "dns = true",
        'dns = ["127.0.0.1:0"]',
        "dns_lists = true",
        'dns_lists = ["zen"]',
        'protected_names = ["ann@example.org"]',
        'protected_names = ["Ann <ann>"]',
    ],
)
def test_a_faulty_setting_is_named(tmp_path, line):
    (tmp_path / "postsift.toml").write_text(f"\n{line}\n")
    with pytest.raises(PostsiftError, match=f"line 2: {line.split()[0]}: "):
        load_settings(tmp_path / "postsift.toml")


def test_doctor_spots_a_public_resolver_and_suggests_lists():
    def advice(**flags):
        return [(d.level, d.text) for d in examine_lists(load_settings(**flags), Condition())]

    [(level, text)] = advice(dns="9.9.9.9", dns_lists="recommended")
    assert level == "warning" and "9.9.9.9 (Quad9) is a public resolver" in text
    [(level, text)] = advice(dns="127.0.0.1")
    assert level == "ok" and 'dns_lists = "recommended"' in text
    assert 'dns_lists = "recommended"' in run("setup", "postfix")


def test_findings_suspended_lists_and_a_dead_resolver_are_shown(require, tmp_path):
    require("unbound")
    port, metrics_port = free_port(), free_port()

    def metrics():
        return urlopen(f"http://127.0.0.1:{metrics_port}/metrics").read().decode()

    def command(name):
        return run(name, "--config", daemon.config, "--state", daemon.state)

    with Unbound(tmp_path, RECORDS) as dns:
        config = (
            f'dns = "{dns.address}"\nmilter = {port}\nworkers = 2\n'
            f'dns_lists = ["{KEY}.zen.dq.spamhaus.net", "bl.parked.test"]'
        )
        with Daemon(tmp_path, "--metrics", metrics_port, config=config) as daemon:
            headers = send(port, letter(), LISTED)
            assert "dmarc=fail" in headers["Authentication-Results"]
            assert "CLIENT_LISTED=3.0" in headers["X-Spam-Status"]
            wait_until(lambda: "bl.parked.test is SUSPENDED" in command("status"))
            wait_until(lambda: 'postsift_findings_total{finding="DMARC_FAIL"} 1' in metrics())
            assert 'postsift_dns_list_suspended{zone="bl.parked.test"} 1' in metrics()
            shown = [command("history"), command("doctor"), command("status"), metrics()]
            assert "DMARC_REJECT bank.test" in shown[0] and "is suspended" in shown[1]
            assert all("*.zen.dq.spamhaus.net" in text for text in shown)
            assert KEY not in str([*shown, headers, daemon.log()])

            dns.stop()
            assert "X-Spam-Flag" not in send(port, signed(letter("a@b.test"), "b.test"), FORGER)
            wait_until(lambda: "DOWN" in command("status"))
            assert "postsift_dns_resolver_down 1" in metrics()
            assert "does not answer" in command("doctor")
            dns.start()
            wait_until(lambda: "postsift_dns_resolver_down 0" in metrics())


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_site_behind_a_gateway_is_told_and_keeps_its_banks_mail(require, tmp_path, upgraded):
    require("unbound")
    port, domains = free_port(), [f"firm{number}.test" for number in range(40)]
    with Unbound(tmp_path, RECORDS | {d: [txt("v=spf1 ~all")] for d in domains}) as dns:
        daemon = Daemon(tmp_path, config=f'dns = "off"\nmilter = {port}')
        checking = f'dns = "{dns.address}"\nmilter = {port}\nworkers = 2'
        if not upgraded:
            daemon.config.write_text(checking)
        with daemon:
            for domain in domains:
                send(port, letter(f"a@{domain}"), "192.0.2.19", f"a@{domain}")
            assert "X-Spam-Flag" not in send(port, letter(), "192.0.2.19")
            daemon.stop()
            daemon.config.write_text(checking)
            daemon.start()
            assert "X-Spam-Flag" not in send(port, letter(), "192.0.2.19")
            assert "X-Spam-Flag" in send(port, letter(), FORGER)
            for name in ("status", "doctor"):
                text = run(name, "--config", daemon.config, "--state", daemon.state)
                assert 'trusted_relays = ["192.0.2.19"]' in text


def test_doctor_names_a_gateway_on_a_private_network(unbound, tmp_path):
    port = free_port()
    with Daemon(tmp_path, config=f'dns = "{unbound.address}"\nmilter = {port}') as daemon:
        for number in range(12):
            send(port, letter(), "10.0.0.25", f"a@firm{number}.test")
        doctor = "doctor", "--config", daemon.config, "--state", daemon.state
        wait_until(lambda: 'trusted_relays = ["10.0.0.25"]' in run(*doctor))
