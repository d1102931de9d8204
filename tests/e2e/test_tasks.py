"""The manual's commands and manifests, on the nodes that `abreast sandbox` makes."""

import re
import subprocess

import pytest
import yaml

from abreast.sandbox.manifests import gpu_nodes
from tests.e2e.api import eventually
from tests.manual import PAGES, ROOT, code_blocks


def test_the_tasks_do_what_the_page_shows(cluster, environment, sandbox, tmp_path):
    """Each line of output on the page must be printed, but for ages and what the page leaves out."""

    def squeezed(text):
        return [
            re.sub(r"\b\d+s\b", "", line).split() for line in text.replace(cluster.namespace, "default").splitlines()
        ]

    for node in gpu_nodes(4, 8):
        cluster.own(node)
    config = yaml.safe_load(sandbox.kubectl.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = cluster.namespace
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    steps = [
        step
        for block in code_blocks(ROOT / "docs" / "tasks.md", "console")
        for step in ("\n" + block).split("\n$ ")[1:]
    ]
    assert len(steps) > 10

    for command, _, shown in (step.partition("\n") for step in steps):

        def prints_it(command=command, shown=shown):
            options = {"cwd": tmp_path, "env": environment | {"KUBECONFIG": str(tmp_path / "kubeconfig")}, "text": True}
            done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
            assert done.returncode == 0, done.stdout
            assert all(line in squeezed(done.stdout) for line in squeezed(shown) if line not in ([], ["..."])), (
                done.stdout
            )
            return True

        eventually(prints_it, seconds=45 if shown else 0)


def manifests_in(page):
    return "---\n".join(block for block in code_blocks(page, "yaml") if block.startswith("apiVersion"))


@pytest.mark.parametrize("page", list(filter(manifests_in, PAGES)), ids=lambda page: page.name)
def test_the_api_server_accepts_its_manifests(cluster, page):
    assert "server dry run" in cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=manifests_in(page))
