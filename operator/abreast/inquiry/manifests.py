"""Reads the manifests that a user would hand to `kubectl apply`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from abreast.api.objects import Raw
from abreast.app.yaml_files import load_documents
from abreast.kube.errors import SetupError


class Manifest(NamedTuple):
    body: Raw
    source: str

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def without_data(self) -> Raw:
        """Without a Secret's or a ConfigMap's content, which no plan reads."""
        return {key: value for key, value in self.body.items() if key not in ("data", "stringData", "binaryData")}

    def error(self, problem: str) -> SetupError:
        return SetupError(f"the {self.kind} {self.body['metadata']['name']} in {self.source} is wrong: {problem}")


def read_manifests(paths: Sequence[Path], stdin: BinaryIO) -> list[Manifest]:
    """Read the manifests at each path, which is a file, a folder, or - for standard input."""
    manifests = []
    for path in paths:
        files = (
            sorted(each for each in path.iterdir() if each.suffix in (".yaml", ".yml", ".json"))
            if path.is_dir()
            else [path]
        )
        for file in files:
            source = "standard input" if str(file) == "-" else str(file)
            try:
                content = stdin.read() if str(file) == "-" else file.read_bytes()
            except OSError as error:
                raise SetupError(f"can't read {source}: {error.strerror}") from error
            for number, document in enumerate(load_documents(content, source), 1):
                manifests += [Manifest(body, source) for body in objects_in(document, f"document {number} of {source}")]
    return manifests


def objects_in(document: Any, where: str) -> Iterator[Raw]:
    if isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document:
        document = document["items"] or []
    if isinstance(document, list):
        for number, item in enumerate(document, 1):
            yield from objects_in(item, f"item {number} of {where}")
        return
    if not isinstance(document, dict) or not all(isinstance(document.get(key), str) for key in ("apiVersion", "kind")):
        raise SetupError(f"{where} is no Kubernetes object: it needs an apiVersion and a kind")
    meta = document.get("metadata")
    name = (
        meta.get("name") or (meta.get("generateName") and f"{meta['generateName']}new")
        if isinstance(meta, dict)
        else None
    )
    if not isinstance(name, str):
        raise SetupError(f"{where} has no metadata.name")
    # Drop the server-set metadata and the status that `kubectl get -o yaml` includes: they describe the old object.
    kept = {key: value for key in ("namespace", "labels", "annotations") if (value := document["metadata"].get(key))}
    status = document.get("status") if document["kind"] == "Node" else None  # but it says what a Node has
    yield _without_nulls(document | {"metadata": kept | {"name": name}, "status": status})


def _without_nulls(value: Any) -> Any:
    """Drop null fields, which the API server treats as absent."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
