"""The order of precedence, and each user's own senders, thresholds and tag."""

import pytest

from milter.pipeline.verdict import Action
from spam_model.errors import PostsiftError
from spam_model.findings import Fact, Finding
from tests.learning.letters import campaign, letter
from tests.people.site import ANN, BOB, FAILING, STRANGER, SUPPLIER, VERIFIED, answer, names, pitch

ADMINISTRATOR = None
CARL = "carl@example.test"
SIGNED = b"Authentication-Results: verifier.test; dkim=pass header.d=supplier.test\n"
FORGED = b"Authentication-Results: verifier.test; dmarc=fail header.from=supplier.test\n"
VERIFIER = 'trusted_verifiers = ["verifier.test"]\nreject_at = 6\n'
NOTE = letter("The hinges are ready, and I can bring them round on Thursday.", sender=SUPPLIER)


def issues(count, results=b""):
    """From the supplier, and like nothing else."""
    return [
        results + campaign(n).replace(b"news@sender%d.example" % n, SUPPLIER.encode())
        for n in range(count)
    ]


def test_a_junked_sender_is_tagged_for_that_user_alone(site):
    site.teach("spam", ANN, *issues(3))
    verdict = site.receive(NOTE)
    assert verdict.action is Action.TAG and "SENDER_JUNKED" in names(verdict)
    assert site.receive(NOTE, BOB).action is Action.ACCEPT


@pytest.mark.parametrize("config", ["tag_at = 20\nreject_at = 20", "tag_at = 2\nreject_at = 2"])
def test_a_junked_sender_is_tagged_at_any_threshold_and_never_rejected(new_site, config):
    site = new_site(config)
    site.teach("spam", ANN, *issues(3))
    assert site.receive(NOTE).action is Action.TAG


def test_junking_forgeries_leaves_the_real_sender_alone(new_site):
    site = new_site(VERIFIER)
    site.teach("spam", ANN, *issues(3, FORGED))
    assert site.receive(NOTE, found=VERIFIED).action is Action.ACCEPT
    assert "SENDER_JUNKED" in names(site.receive(NOTE, found=FAILING))


def test_a_rescue_passes_the_verified_sender(new_site):
    site = new_site(VERIFIER)
    site.teach("ham", ANN, *issues(1, SIGNED))
    assert site.receive(pitch(), found=VERIFIED).action is Action.ACCEPT
    assert site.receive(pitch()).is_spam and site.receive(pitch(), BOB, found=VERIFIED).is_spam


@pytest.mark.parametrize(
    ("teachers", "is_spam"), [([ADMINISTRATOR], True), ([ANN], True), ([BOB, CARL], False)]
)
def test_a_reply_outranks_only_other_users_corrections(site, teachers, is_spam):
    site.send()
    for user in teachers:
        site.teach("spam", user, answer())
    assert site.receive(answer()).is_spam is is_spam


def test_a_junked_or_blocked_senders_reply_is_still_spam(new_site):
    blocking = new_site(f'block = ["{SUPPLIER}"]')
    blocking.send()
    assert blocking.receive(answer()).is_spam
    site = new_site()
    site.send()
    site.teach("spam", ANN, *issues(3))
    assert site.receive(answer()).is_spam


def test_the_administrators_correction_outranks_a_junked_sender(site):
    site.teach("spam", ANN, *issues(3))
    site.teach("ham", ADMINISTRATOR, NOTE)
    assert site.receive(NOTE).action is Action.ACCEPT


def test_the_administrators_correction_tags_under_a_raised_threshold(new_site):
    site = new_site(f'[users."{ANN}"]\ntag_at = 7\nreject_at = 7')
    site.teach("spam", ADMINISTRATOR, NOTE)
    assert site.receive(NOTE).action is Action.TAG


def test_a_rescued_newsletter_is_not_lent_to_its_mailing_services_other_customers(site):
    service, name = Finding(Fact.LIST_VERIFIED, "1.esp.test/esp.test"), "List-Id: <1.esp.test>\n"
    site.scorer.config = site.scorer.config._replace(check=lambda _: (*VERIFIED, service))
    site.teach("ham", ANN, name.encode() + issues(1)[0])
    assert not site.receive(pitch(name, "news@supplier.test"), found=(*VERIFIED, service)).is_spam
    for found in ((service,), (Finding(Fact.DKIM_PASS, "evil.test"), service)):
        assert site.receive(pitch(name, "eve@evil.test"), found=found).is_spam


def test_a_users_settings_lie_on_top_of_the_domains(new_site):
    site = new_site(
        'subject_tag = "[site]"\n'
        '[domains."example.test"]\ntag_at = 3\nsubject_tag = "[domain]"\n'
        '[users."Ann@Example.test"]\nsubject_tag = "off"\n'
        '[users.bob]\ntag_at = 4\nsubject_tag = "[bob]"'
    )
    verdicts = [site.receive(pitch(), to) for to in ("ann+x@example.test", BOB, CARL, STRANGER)]
    assert [(each.tag_at, each.subject_tag) for each in verdicts] == [
        (3, None), (4, "[bob]"), (3, "[domain]"), (5, "[site]"),
    ]  # fmt: skip
    assert site.receive(pitch(), BOB, CARL).subject_tag is None


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("[users.ann.lee]\ntag_at = 3", "with its name in quotes"),
        ('[users."*@example.test"]\ntag_at = 3', "expected ann@example.org"),
        ('[users."ann"]\ntrial = true', "a user cannot have its own"),
        ("recipients_per_hour = 5", r"belongs under \[outgoing\]"),
        ("[outgoing]\nrecipients_per_huor = 5", "line 3.*nearest is recipients_per_hour"),
        ("[outgoing]\nrecipients_per_hour = 0", "line 3"),
        ('[outgoing.logins]\n"ann" = 5', "write each login as a table"),
        ("correspondent_days = 99999", "at most 3650 days"),
    ],
)
def test_a_mistake_in_the_config_is_named(new_site, config, complaint):
    with pytest.raises(PostsiftError, match=complaint):
        new_site(config)
