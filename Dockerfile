FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml README.md LICENSE constraints.txt ./
COPY operator operator
COPY crds crds
COPY deploy deploy
COPY examples examples
RUN python -m venv /opt/abreast \
    && /opt/abreast/bin/pip install --no-cache-dir --constraint constraints.txt ".[otel]"

FROM python:3.13-slim
COPY --from=build /opt/abreast /opt/abreast
ENV PATH=/opt/abreast/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 8080 10250
ENTRYPOINT ["abreast"]
CMD ["run"]
