"""Small versions of the fault run and the Postfix run. They count messages, and time nothing."""

from milter.admin.demo import SAMPLES
from spam_model.model.file import STARTER
from tests.support import faults, postfix_run
from tests.support.smtp import HAM


def test_no_fault_loses_damages_or_bounces_a_message(tmp_path):
    report = faults.fault_run(tmp_path, STARTER, messages=800, connections=10, rounds=1)
    assert report.passed and report.accepted == 800, report
    assert report.deferrals and report.cut_in_mid_data and report.released


def test_mail_flows_on_when_a_replica_behind_haproxy_is_killed(tmp_path, require, new_postgres):
    require("haproxy", "ip", root=True)
    report = faults.haproxy_run(tmp_path, STARTER, messages=400, connections=10)
    assert report.passed and report.accepted == 400, report


def test_postfix_delivers_the_same_mail_with_the_score_that_check_gives(tmp_path, require):
    require("postfix", root=True)
    awkward = [
        b"From ann@sender.test Tue Mar  3 10:00:00 2026\n" + HAM,
        b"X-Spam-Status: No,\n score=-9\nX-Spam-Score: -9\n" + HAM + b".\n\xff\n",
    ]
    for number, message in enumerate(awkward):
        (tmp_path / f"{number}.eml").write_bytes(message)
    files = [*SAMPLES.glob("*.eml"), *tmp_path.glob("*.eml")]
    counts = postfix_run.run(files, STARTER, tmp_path)
    assert counts == dict.fromkeys(counts, len(files))
