"""Counters in memory that all the daemon's processes share, and their Prometheus form.

Each worker adds to a row of its own, so there are no locks. A later worker takes the row over
with its counts, so the sums never fall while the supervisor lives.
"""

import mmap
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from itertools import accumulate, product
from typing import Any

from milter.pipeline.condition import Condition
from milter.pipeline.verdict import Action, Cause, Verdict
from milter.records.rule_hits import CELL_BYTES, RuleHits
from spam_model.findings import Fact
from spam_model.store.outgoing.logins import Kind, Notice

ROWS = 512
FRONT_ENDS = ("smtp", "milter", "spamd")
DELIVERY_RESULTS = ("same", "changed", "no_ticket")
SCORE_BUCKETS = (0.0, 2.5, 5.0, 7.5, 10.0, 15.0)
SECONDS_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0)

_MESSAGES = list(product(FRONT_ENDS, Action))
_HISTOGRAMS = {"score": SCORE_BUCKETS, "scoring_seconds": SECONDS_BUCKETS}
_GAUGES = {"connections": "Open connections", "held_bytes": "Bytes of mail held in memory"}
_EVENTS = {
    "worker_deaths": "Workers that ended when they should not have",
    "reload_failures": "Reloads that kept the old settings and model",
    "history_dropped": "Verdicts that could not be written to the history",
    "log_dropped": "Lines that the log did not take",
}
_NOTICES = {
    Kind.SPAM: "1 for a login whose mail has turned to spam within the last day",
    Kind.BLOCKED: "1 for a login that was deferred at its limit within the last hour",
}
_CELLS = [
    *_MESSAGES,
    *Cause,
    *Fact,
    *(("delivery", result) for result in DELIVERY_RESULTS),
    *_GAUGES,
    *_EVENTS,
    # A histogram is a cell for each bucket, one for all that is larger, and the sum.
    *((name, cell) for name, bounds in _HISTOGRAMS.items() for cell in range(len(bounds) + 2)),
]
_COLUMN: dict[Any, int] = {key: column for column, key in enumerate(_CELLS)}


class Counters:
    """One process's row."""

    def __init__(self, cells: "memoryview[float]", rule_hits: RuleHits, row: int) -> None:
        self._cells = cells
        self._rule_hits = rule_hits
        self._row = row

    def count_message(self, front_end: str, verdict: Verdict) -> None:
        self._cells[_COLUMN[front_end, verdict.action]] += 1
        self._cells[_COLUMN[verdict.cause]] += 1
        facts = {fact for fact, _ in verdict.findings + verdict.partial_findings}
        for fact in facts:
            self._cells[_COLUMN[fact]] += 1
        if Fact.RULE in facts:
            self._rule_hits.count(self._row, verdict.rules)
        if (points := verdict.incoming_score) is not None:
            self._observe("score", points)
            self._observe("scoring_seconds", verdict.seconds)

    def count_delivery(self, result: str) -> None:
        self._cells[_COLUMN["delivery", result]] += 1

    def count_event(self, name: str, times: int = 1) -> None:
        self._cells[_COLUMN[name]] += times

    def set_load(self, connections: int, held_bytes: int) -> None:
        self._cells[_COLUMN["connections"]] = connections
        self._cells[_COLUMN["held_bytes"]] = held_bytes

    def _observe(self, name: str, value: float) -> None:
        first, bounds = _COLUMN[name, 0], _HISTOGRAMS[name]
        self._cells[first + bisect_left(bounds, value)] += 1
        self._cells[first + len(bounds) + 1] += value


class Metrics:
    """The whole table. Make it before the first fork."""

    def __init__(self) -> None:
        self._table = memoryview(mmap.mmap(-1, ROWS * len(_CELLS) * CELL_BYTES)).cast("d")
        self.model_version = ""
        self.condition: Callable[[], Condition] = Condition
        self.notices: Callable[[], Iterable[Notice]] = tuple
        self.list_faults: Callable[[], Sized] = tuple
        self.database_gauges: Callable[[], Iterable[Any]] = tuple
        self._rule_hits = RuleHits((), ROWS, {})

    def adopt_rules(self, names: Sequence[str]) -> None:
        """For the workers that are forked from now on."""
        self._rule_hits = RuleHits(names, ROWS, self._rule_hits.totals())

    def row(self, number: int) -> Counters:
        cells = self._table[number * len(_CELLS) : (number + 1) * len(_CELLS)]
        return Counters(cells, self._rule_hits, number)

    def total(self, key: Any) -> float:
        return sum(self._table[_COLUMN[key] :: len(_CELLS)])

    def exposition(self) -> tuple[str, bytes]:
        """The content type and the body of a reply to Prometheus."""
        import prometheus_client  # here, since it costs megabytes and many sites never scrape

        return "text/plain; version=0.0.4; charset=utf-8", prometheus_client.generate_latest(self)

    def collect(self) -> Iterator[Any]:
        from prometheus_client import core

        total = {key: self.total(key) for key in _CELLS}
        messages = core.CounterMetricFamily(
            "postsift_messages", "Messages by front end and action", labels=["via", "action"]
        )
        for key in _MESSAGES:
            messages.add_metric(key, total[key])
        causes = core.CounterMetricFamily(
            "postsift_causes", "Messages by the cause of their action", labels=["cause"]
        )
        for cause in Cause:
            causes.add_metric([cause], total[cause])
        findings = core.CounterMetricFamily(
            "postsift_findings", "Messages by what the checks found", labels=["finding"]
        )
        for fact in Fact:
            findings.add_metric([fact], total[fact])
        deliveries = core.CounterMetricFamily(
            "postsift_deliveries", "Verdicts at delivery, beside that of SMTP", labels=["result"]
        )
        for result in DELIVERY_RESULTS:
            deliveries.add_metric([result], total["delivery", result])
        rules = core.CounterMetricFamily(
            "postsift_rule_hits", "Messages by the rules that hit them", labels=["rule"]
        )
        for name, hits in self._rule_hits.totals().items():
            rules.add_metric([name], hits)
        yield core.GaugeMetricFamily(
            "postsift_list_faults", "Faults in the list files", len(self.list_faults())
        )
        yield from (
            messages,
            causes,
            findings,
            rules,
            deliveries,
            *_condition_gauges(self.condition()),
        )
        yield from _login_gauges(list(self.notices()))
        yield from self.database_gauges()
        for name, meaning in _EVENTS.items():
            yield core.CounterMetricFamily(f"postsift_{name}", meaning, total[name])
        for name, meaning in _GAUGES.items():
            yield core.GaugeMetricFamily(f"postsift_{name}", meaning, total[name])
        for name, bounds in _HISTOGRAMS.items():
            *counts, value_sum = (total[name, cell] for cell in range(len(bounds) + 2))
            buckets = list(zip([*map(str, bounds), "+Inf"], accumulate(counts), strict=True))
            meaning = f"Scored messages by their {name.replace('_', ' ')}"
            yield core.HistogramMetricFamily(f"postsift_{name}", meaning, buckets, value_sum)
        yield core.InfoMetricFamily(
            "postsift_model", "The model in use", {"version": self.model_version}
        )


def _login_gauges(notices: list[Notice]) -> Iterator[Any]:
    from prometheus_client.core import GaugeMetricFamily as Gauge

    for kind, meaning in _NOTICES.items():
        gauge = Gauge(f"postsift_outgoing_{kind}", meaning, labels=["login"])
        for notice in notices:
            if notice.kind == kind:
                gauge.add_metric([notice.login], 1)
        yield gauge


def _condition_gauges(condition: Condition) -> Iterator[Any]:
    from prometheus_client.core import GaugeMetricFamily as Gauge

    is_down, dns_lists, gateways = condition
    yield Gauge("postsift_dns_resolver_down", "1 while probes of the resolver fail", int(is_down))
    yield Gauge("postsift_gateways", "Gateways that trusted_relays does not name", len(gateways))
    lists = Gauge("postsift_dns_list_suspended", "1 while its test points fail", labels=["zone"])
    for zone, fault in dns_lists.items():
        lists.add_metric([zone], int(bool(fault)))
    yield lists
