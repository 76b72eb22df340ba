from hypothesis import given
from hypothesis import strategies as st

from spam_model.findings import Fact, Finding, pack_findings, unpack_findings


@given(st.lists(st.builds(Finding, st.sampled_from(Fact), st.text() | st.just("a\nDKIM_PASS b"))))
def test_no_detail_can_add_or_hide_a_stored_finding(findings):
    stored = unpack_findings(pack_findings(findings))
    assert [fact for fact, _ in stored] == [fact for fact, _ in findings]
    assert unpack_findings(pack_findings(stored)) == stored


def test_a_fact_that_this_release_does_not_know_is_left_out():
    packed = "FROM_THE_FUTURE x\nSPF_FAIL example.net"
    assert unpack_findings(packed) == (Finding(Fact.SPF_FAIL, "example.net"),)
