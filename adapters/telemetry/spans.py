"""OpenTelemetry spans, following the GenAI conventions. They hold no message text."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.task import Task
from isthmus.gateway.version import VERSION

_W3C = TraceContextTextMapPropagator()


@contextmanager
def exporting() -> Iterator[Spans]:
    """Spans that go where the standard `OTEL_EXPORTER_OTLP_*` variables say."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise Invalid("An OTLP endpoint is set, but exporting needs Isthmus installed with the extra `otlp`.") from None
    named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    provider = TracerProvider(resource=Resource.create({} if named else {"service.name": "isthmus"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    try:
        yield Spans(provider.get_tracer("isthmus", VERSION))
    finally:
        provider.shutdown()


def of_host() -> Spans | None:
    """Spans through the provider of an application that embeds the gateway, if it has set one."""
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider) else Spans(provider.get_tracer("isthmus", VERSION))


_PROVIDER_NAMES = {"bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai", "foundry": "azure.ai.inference"}


class Spans:
    """Starts a span for each task and each model call."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    @contextmanager
    def task(self, task: Task, outcome: dict[str, Json]) -> Iterator[None]:
        operation, subject = ("execute_tool", "tool") if "." in task.agent else ("invoke_agent", "agent")
        attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": "isthmus",
            f"gen_ai.{subject}.name": task.agent,
            "gen_ai.conversation.id": task.context_id,
            "isthmus.task.id": task.id,
        }
        parent = None if task.parent_id else _W3C.extract({"traceparent": task.trace or ""}, Context())
        kind = SpanKind.INTERNAL if task.parent_id else SpanKind.SERVER
        with self._span(f"{operation} {task.agent}", kind, attributes, parent) as span:
            try:
                yield
            finally:
                span.set_attributes({f"isthmus.{name}": value for name, value in task.usage.cost_shown().items()})
                span.set_attributes({f"isthmus.task.{name}": value for name, value in outcome.items()})
                if outcome.get("state") in ("failed", "rejected"):
                    _failed(span, outcome["stop_reason"])

    @contextmanager
    def model_call(self, task: Task, api: str, model: str, max_tokens: int, outcome: dict[str, Json]) -> Iterator[None]:
        attributes: dict[str, str | int] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDER_NAMES.get(api, api),
            "gen_ai.request.model": model,
            "gen_ai.request.max_tokens": max_tokens,
            "gen_ai.conversation.id": task.context_id,
        }
        with self._span(f"chat {model}", SpanKind.CLIENT, attributes) as span:
            try:
                yield
            except Exception as error:
                _failed(span, type(error).__name__)
                raise
            if (tokens := outcome.get("tokens")) is None:
                return _failed(span, "ModelError")
            span.set_attributes(
                {
                    "gen_ai.response.finish_reasons": [outcome["stop_reason"]],
                    "gen_ai.usage.input_tokens": tokens.prompt,
                    "gen_ai.usage.output_tokens": tokens.output,
                    "gen_ai.usage.cache_read.input_tokens": tokens.cache_read,
                    "gen_ai.usage.cache_creation.input_tokens": tokens.cache_write + tokens.cache_write_1h,
                }
            )

    def traceparent(self) -> str | None:
        carrier: dict[str, str] = {}
        _W3C.inject(carrier)
        return carrier.get("traceparent")

    @contextmanager
    def _span(self, name: str, kind: SpanKind, attributes: Json, parent: Context | None = None) -> Iterator[Span]:
        # An exception's text may quote a message, so none is recorded.
        with self._tracer.start_as_current_span(
            name, parent, kind, attributes, record_exception=False, set_status_on_exception=False
        ) as span:
            yield span


def _failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)
