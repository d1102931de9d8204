"""Sends each gang's journey as OpenTelemetry spans. The packages are an optional extra."""

from abreast.control.journey import Leg, Tracer
from abreast.kube.errors import SetupError


def start_tracing() -> Tracer:
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise SetupError("tracing needs the extra otel; in a checkout, run: pip install '.[otel]'") from error

    provider = TracerProvider(resource=Resource.create({"service.name": "abreast"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("abreast")

    def send(attributes: dict[str, str | int], legs: list[Leg]) -> None:
        parent = None
        for leg in legs:
            span = tracer.start_span(leg.phase, parent, attributes=attributes, start_time=int(leg.start * 1e9))
            if leg.failed:
                span.set_status(trace.StatusCode.ERROR)
            span.end(int(leg.end * 1e9))
            parent = parent or trace.set_span_in_context(span)

    return send
