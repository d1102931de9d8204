"""Writes the chart's archive and one install manifest, both for a given image: python -m tools.dist IMAGE FOLDER"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from abreast.sandbox.chart import CHART, helm_program, render
from abreast.sandbox.manifests import shipped


def write(image: str, folder: Path) -> None:
    repository, _, tag = image.rpartition(":")
    if tag != (version := yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]):
        sys.exit(f"The image {image} must have the tag {version}, which is the chart's appVersion.")
    folder.mkdir(parents=True, exist_ok=True)
    namespace = (shipped("deploy") / "namespace.yaml").read_text()
    (folder / "install.yaml").write_text(namespace + render({"image": {"repository": repository}}))
    with tempfile.TemporaryDirectory() as scratch:
        values = shutil.copytree(CHART, Path(scratch) / "abreast") / "values.yaml"
        values.write_text(values.read_text().replace("repository: abreast", f"repository: {repository}", 1))
        subprocess.run([helm_program(), "package", values.parent, "--destination", folder], check=True)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
