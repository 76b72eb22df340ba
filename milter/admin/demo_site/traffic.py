"""A week's arrivals. The seed fixes them and their order, and the clock only gives them times."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from milter.admin.demo_site.letters import Letter, read_letters
from milter.admin.demo_site.rhythm import Rhythm
from milter.admin.demo_site.senders import client_of
from milter.admin.demo_site.wire import message_bytes
from milter.pipeline.envelope import Envelope
from spam_model.store.rows import ADMINISTRATOR

SEED = 1


class Arrival(NamedTuple):
    time: float
    letter: Letter
    envelope: Envelope
    raw: bytes
    reporter: str | None
    """The recipient who will correct its verdict, or ADMINISTRATOR. None if nobody will."""


def week_of_traffic(now: float) -> list[Arrival]:
    """Only roughly in the order of their times, since spam keeps other hours."""
    rhythms = {is_spam: Rhythm(now, is_spam) for is_spam in (False, True)}
    placed = [
        each
        for letter in read_letters()
        for each in _copies(letter, rhythms[letter.kind == "spam"], now)
    ]
    return [arrival for _, arrival in sorted(placed, key=lambda each: each[0])]


def _copies(letter: Letter, rhythm: Rhythm, now: float) -> Iterator[tuple[float, Arrival]]:
    """Each with its place in the week's order."""
    chance = Random(f"{SEED} {letter.author} {letter.subject}")  # so no letter changes another
    shares = [(number + chance.random()) / letter.copies for number in range(letter.copies)]
    times = [(share, rhythm.time_of(share)) for share in shares]
    times += [(1.0, now - 60 * minutes) for minutes in letter.minutes_ago]
    reported = chance.sample(range(len(times)), letter.user_reports + letter.administrator_reports)
    for number, (place, when) in enumerate(times):
        envelope, reporter = _envelope(letter, chance), None
        if number in reported:
            is_users = number in reported[: letter.user_reports]
            reporter = envelope.recipients[0] if is_users else ADMINISTRATOR
        raw = message_bytes(letter, envelope, when, chance)
        yield place, Arrival(when, letter, envelope, raw, reporter)


def _envelope(letter: Letter, chance: Random) -> Envelope:
    numbers = chance.sample(range(100, 1000), letter.customers)
    customers = [f"customer{number}@example.net" for number in numbers]
    client = client_of(letter, chance)
    return Envelope(
        "milter",
        client.address,
        f"bounces@{letter.domain}" if letter.is_bulk else letter.address,
        customers or chance.choice(letter.to).split(),
        client.helo,
        client.name,
        login=letter.address if letter.is_outgoing else "",
        outgoing=letter.is_outgoing,
        queue_id=f"{chance.randrange(1 << 36, 1 << 40):X}",
        id=f"{chance.getrandbits(48):012X}",
    )
