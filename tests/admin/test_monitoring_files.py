"""The alert rules in Prometheus's own engine, and the container's health check on a real daemon."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from milter.records.freshness import Freshness
from milter.records.metrics import Metrics
from tests.support.daemon import Daemon, free_port
from tests.support.dovecot import UNPACKED

DEPLOY = Path(__file__).parents[2] / "deploy"
ALERTS = DEPLOY / "monitoring/alerts.yml"
MINUTES = 90
UP = 'up{job="postsift"}'
DEATHS = "postsift_worker_deaths_total"
ACCEPTED = 'postsift_messages_total{via="milter",action="accept"}'
TAGGED = 'postsift_messages_total{via="milter",action="tag"}'
ONCE = "0x30 1x60"

# A sample a minute, in promtool's notation, and the alert that must fire at some time, if any.
CASES = {
    "a normal hour": ({ACCEPTED: "0+10x90", TAGGED: "0+30x90", DEATHS: "0x90"}, None),
    "a restart": ({UP: "1x30 0 1x60", DEATHS: "5x30 _ 0x60"}, None),
    "down": ({UP: "1x30 0x60"}, "PostsiftDown"),
    "never scraped": ({UP: "_x90"}, "PostsiftNotScraped"),
    "one death": ({DEATHS: ONCE}, None),
    "one death after the first scrape": ({DEATHS: "_x20 7 8x70"}, None),
    "two deaths far apart": ({DEATHS: "0x20 1x30 2x40"}, None),
    "two deaths": ({DEATHS: "0x30 1x5 2x60"}, "PostsiftWorkersDie"),
    "two deaths between scrapes": ({DEATHS: "0x30 2x60"}, "PostsiftWorkersDie"),
    "outgoing mail": ({'postsift_causes_total{cause="outgoing"}': ONCE}, None),
    **{
        cause: ({f'postsift_causes_total{{cause="{cause}"}}': ONCE}, "PostsiftPassesMailUnscored")
        for cause in ("scoring-failed", "deadline")
    },
    "a bad reload": ({"postsift_reload_failures_total": ONCE}, "PostsiftReloadFailed"),
    "lost history": ({"postsift_history_dropped_total": ONCE}, "PostsiftLosesHistory"),
    "lost log lines": ({"postsift_log_dropped_total": ONCE}, "PostsiftLosesLogLines"),
    "a dead resolver": ({"postsift_dns_resolver_down": ONCE}, "PostsiftResolverDown"),
    "a resolver's restart": ({"postsift_dns_resolver_down": "0x30 1 0x60"}, None),
    "a suspended list": ({"postsift_dns_list_suspended": ONCE}, "PostsiftDnsListSuspended"),
    "a gateway": ({"postsift_gateways": ONCE}, "PostsiftBehindGateway"),
    "a stolen account": (
        {'postsift_outgoing_spam{login="bob"}': "_x30 1x60"},
        "PostsiftLoginSendsSpam",
    ),
    "a block": ({'postsift_outgoing_blocked{login="bob"}': "_x30 1x60"}, "PostsiftLoginBlocked"),
    "a full quarantine": (
        {'postsift_causes_total{cause="quarantine-failed"}': ONCE},
        "PostsiftQuarantineFails",
    ),
    "a stale mirror": ({"postsift_stale_seconds": "0x30 0+60x60"}, "PostsiftIsStale"),
    "a failover": ({"postsift_stale_seconds": "0x30 20 0x60"}, None),
    "a full database": ({"postsift_outbox_seconds": "0x30 0+60x60"}, "PostsiftWritesWait"),
    "a refused write": ({"postsift_outbox_refused": ONCE}, "PostsiftWritesWait"),
    "a bad list line": ({"postsift_list_faults": ONCE}, "PostsiftListFileIsFaulty"),
    "deferred mail": ({ACCEPTED: "0x90", TAGGED.replace("tag", "defer"): "0+30x90"}, None),
    "only spam": ({ACCEPTED: "0x90", TAGGED: "0+30x90"}, "PostsiftFlagsNearlyEverything"),
    "only a little spam": ({ACCEPTED: "0x90", TAGGED: "0+1x90"}, None),
    "no mail": ({ACCEPTED: "0x90", TAGGED: "0x90"}, None),
}


@pytest.mark.parametrize(("series", "alert"), CASES.values(), ids=CASES)
def test_an_alert_fires_for_its_trouble_alone(require, monkeypatch, tmp_path, series, alert):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{UNPACKED}/usr/bin")
    require("promtool")
    fired = {
        "expr": f'group by (alertname) (max_over_time(ALERTS{{alertstate="firing"}}[{MINUTES}m]))',
        "eval_time": f"{MINUTES}m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    samples = [{"series": name, "values": v} for name, v in ({UP: "1x90"} | series).items()]
    test = {"interval": "1m", "input_series": samples, "promql_expr_test": [fired]}
    # Out of step with the samples, as in real life: only then does increase() extrapolate.
    plan = {"rule_files": [str(ALERTS)], "evaluation_interval": "47s", "tests": [test]}
    (tmp_path / "test.yml").write_text(json.dumps(plan))
    command = ["promtool", "test", "rules", tmp_path / "test.yml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_a_case():
    tried = {alert for _, alert in CASES.values() if alert}
    assert set(re.findall(r"alert: (\w+)", ALERTS.read_text())) == tried


@pytest.mark.parametrize("file", ["alerts.yml", "grafana.json"])
def test_every_metric_that_is_asked_for_is_served(file):
    metrics = Metrics()
    metrics.database_gauges = Freshness({}, {}, []).gauges
    served = re.findall(r"^(?:# HELP )?(\w+)", metrics.exposition()[1].decode(), re.M)
    asked = re.findall(r"postsift_\w+", (DEPLOY / "monitoring" / file).read_text())
    assert asked and set(asked) <= set(served)


def test_the_dashboard_is_json():
    assert json.loads((DEPLOY / "monitoring/grafana.json").read_text())["panels"]


def test_the_health_check_asks_the_daemon_and_no_proxy(tmp_path):
    dockerfile = (DEPLOY / "docker/Dockerfile").read_text().replace("\\\n", "")
    _, *arguments = json.loads(re.search(r"^HEALTHCHECK .*?CMD (.*)", dockerfile, re.M)[1])
    port, dead_proxy = free_port(), f"http://127.0.0.1:{free_port()}"
    command = [sys.executable, *(word.replace("9725", str(port)) for word in arguments)]

    def status():
        return subprocess.run(
            command, env={"http_proxy": dead_proxy}, capture_output=True
        ).returncode

    with Daemon(tmp_path, "--spamd", free_port(), "--metrics", port):
        assert status() == 0
    assert status() == 1
