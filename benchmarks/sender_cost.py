"""The CPU that the sender checks add to a signed newsletter, in the daemon, through the milter."""

import quopri
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from benchmarks.conversations import Conversation, Step
from benchmarks.load import play
from benchmarks.servers import SETTLE_SECONDS, Server, postsift
from benchmarks.signed_mail import FIRST_CLIENT, TEST_POINTS, ensure_verified, sender_records
from milter.frontends.milter.session import CONTINUE
from tests.support import milter_client
from tests.support.milter_client import packet
from tests.support.sender_scenarios import Arrival
from tests.support.signing import signed
from tests.support.unbound import Unbound

MESSAGE_BYTES = 40 << 10
WARM_MESSAGES, COLD_MESSAGES = 100, 30
"""In a round."""
TURN_MESSAGES = 10
LINK_DOMAINS = 5
WORDS = "our new spring range is in the shop from Monday with coats boots and bags for all".split()  # noqa: SIM905
HEAD = """Received: from app.{domain} (app.{domain} [10.0.0.5])
\tby mail.{domain} with ESMTP id 4F1A2B; Tue, 3 Mar 2026 10:00:00 +0000
From: The Shop <news@{domain}>
Reply-To: help@{domain}
To: bob@example.test
Subject: The spring range
Date: Tue, 3 Mar 2026 10:00:00 +0000
Message-ID: <spring@{domain}>
List-Unsubscribe: <https://{domain}/leave/1234>
List-Unsubscribe-Post: List-Unsubscribe=One-Click
MIME-Version: 1.0
Content-Type: text/html; charset=utf-8
Content-Transfer-Encoding: quoted-printable

"""
ROW = """    <tr>
      <td align="left" style="padding: 12px 24px; font-family: Arial, sans-serif; color: #333333">
        <p style="margin: 0; font-size: 16px; line-height: 24px">{text}</p>
        <a href="https://www.link{link}-{domain}/item/{item}" style="color: #0055aa">More</a>
      </td>
    </tr>
"""


def conversation(arrival: Arrival) -> Conversation:
    """As from Postfix, for a client whose name it has not looked up."""
    client = arrival.client.encode()
    family = b"6" if b":" in client else b"4"
    envelope = [
        packet(b"C", b"[%b]\0%b\x9c\x40%b\0" % (client, family, client)),
        packet(b"H", b"%b\0" % arrival.helo.encode()),
        packet(b"M", b"<%b>\0" % arrival.sender.encode()),
        packet(b"R", b"<bob@example.test>\0"),
        packet(b"T"),
    ]

    def is_answer(reply: bytes) -> bool:
        return reply.endswith(CONTINUE)

    return [
        Step(milter_client.offer(), bool),
        Step(b"".join(envelope), is_answer),
        Step(milter_client.content(arrival.message) + packet(b"E"), is_answer),
        Step(packet(b"Q"), None),
    ]


def newsletter(number: int) -> tuple[Arrival, dict[str, list[str]]]:
    """From a sender that shares no DNS record with any other. The client is in its last include."""
    domain, client, chance = f"shop{number}.test", FIRST_CLIENT + number, random.Random(0)
    body = b"<html><body><table>\n"
    while len(body) + body.count(b"\n") < MESSAGE_BYTES:
        text, link = " ".join(chance.choices(WORDS, k=25)), chance.randrange(LINK_DOMAINS)
        row = ROW.format(text=text, link=link, domain=domain, item=len(body))
        body += quopri.encodestring(row.encode())
    message = HEAD.format(domain=domain).encode() + body + b"</table></body></html>\n"
    records = sender_records(domain, number, client)
    raw = signed(message.replace(b"\n", b"\r\n"), domain)
    return Arrival(raw, f"bounces@{domain}", f"mail.{domain}", str(client)), records


def _round(servers: Sequence[Server], mail: Sequence[Conversation]) -> list[float]:
    """Each one's CPU for a message, in ms. Short turns let the machine's drift meet all alike."""
    before = [server.tree.cpu_seconds() for server in servers]
    for start in range(0, len(mail), TURN_MESSAGES):
        for server in servers:
            play(server.port, mail[start : start + TURN_MESSAGES])
    time.sleep(SETTLE_SECONDS)
    pairs = zip(servers, before, strict=True)
    return [1000 * (server.tree.cpu_seconds() - began) / len(mail) for server, began in pairs]


def cost_table(folder: Path, rounds: int) -> Iterator[str]:
    arrivals, zones = zip(*map(newsletter, range(1 + rounds * COLD_MESSAGES)), strict=True)
    known, *strangers = map(conversation, arrivals)
    records = TEST_POINTS | {name: own for zone in zones for name, own in zone.items()}
    (lists := folder / "lists.toml").write_text('dns_lists = "recommended"')
    with ExitStack() as stack:
        dns = "--dns", stack.enter_context(Unbound(folder, records)).address
        flags = (), dns, (*dns, "--config", lists)
        started = [stack.enter_context(postsift("milter", *each)) for each in flags]
        servers = [server for server, _ in started]
        _round(servers, [known] * WARM_MESSAGES)
        yield "| cache | DNS lists | ms with dns off | ms added | middle half of the rounds |"
        yield "|---|---|---|---|---|"
        for cache, batches in (
            ("warm", [[known] * WARM_MESSAGES] * rounds),
            ("cold", [strangers[start::rounds] for start in range(rounds)]),
        ):
            off, *on = zip(*(_round(servers, batch) for batch in batches), strict=True)
            for name, own in zip(("none", "two"), on, strict=True):
                low, added, high = quantiles(a - b for a, b in zip(own, off, strict=True))
                figures = f"{median(off):.2f} | {added:.2f} | {low:.2f} to {high:.2f}"
                yield f"| {cache} | {name} | {figures} |"
        for _, daemon in started[1:]:
            ensure_verified(daemon)
