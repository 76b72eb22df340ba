"""The demo's allow and block lists. Mail from each of these senders is in `mail/`."""

from spam_model.days import DAY_SECONDS
from spam_model.store.lists import ListEntry


def list_entries(now: float) -> list[ListEntry]:
    return [
        ListEntry(
            "payroll-bureau.example.net", is_allowed=True, note="Payslips must always arrive"
        ),
        ListEntry("bulk-deals.example.net", note="Ignores requests to unsubscribe"),
        ListEntry(
            "toner-depot.example.net",
            expires=now + 10 * DAY_SECONDS,
            note="A wave, since last week",
        ),
        ListEntry(
            "printworks.example.net", "@example.org", is_allowed=True, note="Our printer's proofs"
        ),
        ListEntry("gala-awards.example.net", "@example.org", note="Sells awards"),
        ListEntry(
            "cardpay.example.net", "@example.com", is_allowed=True, note="The shop's payouts"
        ),
        ListEntry("rank-first.example.net", "@example.com", note="Writes to the shop every day"),
        ListEntry(
            "jobs@talent-hunt.example.net", "bob@example.org", note="Bob asked the help desk"
        ),
        ListEntry(
            "fares@railway.example.net",
            "ann@example.org",
            is_own=True,
            is_allowed=True,
            note="I book our travel",
        ),
        ListEntry(
            "prize-wheel.example.net", "kim@example.com", is_own=True, note="Never signed up"
        ),
    ]
