"""Prometheus metrics. Every label's values come from the cards or from a fixed list, never from a request."""

from __future__ import annotations

import time
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from isthmus.gateway.audit.records import Record
from isthmus.gateway.clock import DAY, now
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.money import usd
from isthmus.gateway.names import card_of
from isthmus.gateway.policy.spend import Spend, totals

_SECONDS = (0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_LAG_SECONDS = (0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_OLD_SPEND_LASTS = 60.0


class _Snapshot(Collector):
    """Figures that were read for one scrape."""

    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


class Metrics:
    """Counts audit records, and writes the page that Prometheus scrapes."""

    def __init__(self, gateway: Gateway, workers_folder: str | None) -> None:
        """With `workers_folder`, every worker counts in files there, and any of them can report the sum."""
        self._gateway = gateway
        self._registry = CollectorRegistry()
        self._old_spend: tuple[float, int, list[Spend]] = (float("-inf"), 0, [])
        registry = None if workers_folder else self._registry
        if workers_folder:
            multiprocess.MultiProcessCollector(self._registry, workers_folder)  # type: ignore[no-untyped-call]

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"isthmus_{name}", text, labels, registry=registry)

        self._started = counter("tasks_started", "Tasks started, children included.", "agent")
        self._ended = counter("tasks", "Tasks ended, children included.", "agent", "state", "stop_reason")
        self._cost = counter("cost_usd", "Dollars charged.", "agent", "model")
        self._tokens = counter("tokens", "Tokens charged. Input includes cached tokens.", "agent", "model", "type")
        self._refusals = counter("refusals", "Requests refused before a task began.", "reason")
        self._findings = counter("guard_findings", "What the guards found.", "agent", "guard", "action")
        self._recoveries = counter("recoveries", "Runs taken over from a process that had gone silent.", "agent")
        self._overruns = counter("reservation_overruns", "Calls that cost more than was reserved for them.", "model")
        self._seconds = Histogram(
            "isthmus_task_duration_seconds",
            "From a task's start to its end, waiting included.",
            ["agent"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.loop_lag = Histogram(
            "isthmus_event_loop_lag_seconds",
            "How late the event loop ran a timer, sampled ten times a second.",
            registry=registry,
            buckets=_LAG_SECONDS,
        )

    def count(self, record: Record) -> None:
        agent, detail = card_of(record.agent or ""), record.detail
        match record.kind:
            case "started":
                self._started.labels(agent).inc()
            case "ended":
                self._ended.labels(agent, detail["state"], detail["stop_reason"]).inc()
                self._seconds.labels(agent).observe(detail["elapsed_ms"] / 1000)
            case "charged":
                self._cost.labels(agent, detail["model"]).inc(usd(detail["cost"]))
                for direction in ("input", "output"):
                    self._tokens.labels(agent, detail["model"], direction).inc(detail.get(f"{direction}_tokens", 0))
                if "over_reservation" in detail:
                    self._overruns.labels(detail["model"]).inc()
            case "refused":
                self._refusals.labels(detail.get("why", "other")).inc(detail.get("count", 1))
            case "flagged":
                self._findings.labels(agent, detail["guard"], detail["action"]).inc()
            case "recovered":
                self._recoveries.labels(agent).inc()

    async def exposition(self, admin: Caller) -> bytes:
        spend = GaugeMetricFamily(
            "isthmus_spend_usd",
            "Dollars in the ledger, from every process: what `isthmus spend` reports.",
            labels=["agent", "model"],
        )
        by_card: dict[tuple[str, str], int] = {}
        for (agent, model), usage in totals(await self._spend(admin), ("agent", "model")).items():
            key = (card_of(agent), model)
            by_card[key] = by_card.get(key, 0) + usage.cost
        for labels, cost in by_card.items():
            spend.add_metric(labels, usd(cost))
        broken = len([problem for problem in self._gateway.home.problems if problem.severity == "error"])
        errors = GaugeMetricFamily("isthmus_home_errors", "Errors that keep the last edit from being used.", broken)
        return generate_latest(self._registry) + generate_latest(_Snapshot([spend, errors]))

    async def _spend(self, admin: Caller) -> list[Spend]:
        """Only pruning changes charges that are over a day old, so a scrape need not add those up every time."""
        oversight = self._gateway.oversight
        if time.monotonic() - self._old_spend[0] > _OLD_SPEND_LASTS:
            split = now() - DAY
            self._old_spend = (time.monotonic(), split, await oversight.spend(admin, until=split))
        _, split, old = self._old_spend
        return old + await oversight.spend(admin, since=split)
