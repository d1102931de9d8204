FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN python -m venv --without-pip /opt/abreast \
    && pip --python /opt/abreast/bin/python install --no-cache-dir --constraint constraints.txt --group image
COPY README.md LICENSE ./
COPY operator operator
COPY chart chart
COPY crds crds
COPY deploy deploy
COPY examples examples
RUN pip --python /opt/abreast/bin/python install --no-cache-dir --no-deps .

FROM python:3.13-slim
COPY --from=build /opt/abreast /opt/abreast
ENV PATH=/opt/abreast/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 8080 10250
ENTRYPOINT ["abreast"]
CMD ["run"]
