"""Sends the trace of each gang's start as OpenTelemetry spans. The packages are an optional extra."""

from abreast.control.release.spans import Span, Tracer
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

    def send(attributes: dict[str, str | int], spans: list[Span]) -> None:
        parent = None
        for each in spans:
            span = tracer.start_span(each.phase, parent, attributes=attributes, start_time=int(each.start * 1e9))
            if each.failed:
                span.set_status(trace.StatusCode.ERROR)
            span.end(int(each.end * 1e9))
            parent = parent or trace.set_span_in_context(span)

    return send
