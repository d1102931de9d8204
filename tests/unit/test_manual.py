"""The manual against the product."""

import os
import re
import shlex
import subprocess
import sys

import click
import pytest
import yaml
from click.testing import CliRunner

from abreast.api.config import Config
from abreast.api.events import EVENTS
from abreast.cli import main
from tests.manual import PAGES, ROOT, code_block, code_blocks

SOURCE = "".join(path.read_text() for path in (ROOT / "operator").rglob("*.py") if path.name != "events.py")
CHART_VALUES = yaml.safe_load((ROOT / "chart/values.yaml").read_text()).keys()
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        for title in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    }


@every_page
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@every_page
def test_its_commands_and_targets_exist_and_its_configuration_is_valid(page):
    targets = re.findall(r"^([\w-]+):.*##", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for line in (
        line.removeprefix("$ ")
        for kind in ("sh", "console")
        for block in code_blocks(page, kind)
        for line in block.splitlines()
    ):
        if found := re.match(r"(?:kubectl )?abreast (\w+)([^|>#]*)", line):
            main.commands[found[1]].make_context(found[1], shlex.split(found[2]), click.Context(main))
    assert set(re.findall(r"(?:^|`)make ([\w-]+)", page.read_text(), re.MULTILINE)) <= set(targets)
    settings = {field.alias for field in Config.model_fields.values()}
    for document in (each for block in code_blocks(page, "yaml") for each in yaml.safe_load_all(block)):
        assert document.keys().isdisjoint(settings - CHART_VALUES), "the chart takes these only under `config`"
        if document.keys() & {"config", *settings}:
            Config.model_validate(document.get("config", document), by_name=False)


def test_no_summary_in_the_list_of_commands_is_cut_off():
    assert not re.search(
        r"\w\.\.\.$", CliRunner().invoke(main, "--help").output.partition("Commands:")[2], re.MULTILINE
    )


def test_the_metadata_that_a_first_job_is_given_is_that_of_the_example_that_is_run():
    job = yaml.safe_load((ROOT / "examples/manual/train.yaml").read_text())
    assert yaml.safe_load(code_block("running", "yaml")) == {"metadata": job["metadata"]}


def test_the_example_of_a_checkpoint_goes_on_from_the_step_at_which_it_was_stopped(tmp_path):
    def steps_of_one_run():
        command, environment = [sys.executable, "-c", code_block("stops", "python")], {"CHECKPOINT": tmp_path / "step"}
        with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as process:
            first = process.stdout.readline()
            process.terminate()
            lines = [first, *process.stdout]
        assert process.returncode == 143
        return [int(line.split()[-1]) for line in lines]

    steps = steps_of_one_run() + steps_of_one_run()
    assert steps == list(range(1, len(steps) + 1))


def test_the_reference_lists_the_events_that_are_posted():
    posted = set(re.findall(r'(?:Event\(|_stop\(|_warn\(\s*(?:pod|theirs|members\[0\]),)\s*"(\w+)"', SOURCE))
    assert posted <= EVENTS.keys()
    assert [reason for reason in EVENTS if f'"{reason}"' not in SOURCE] == []


def test_every_reason_that_a_gang_can_show_is_explained():
    layers = "".join(
        path.read_text()
        for layer in ("gang", "placement")
        for path in (ROOT / "operator/abreast" / layer).rglob("*.py")
    )
    reasons = set(re.findall(r'(?:reason=|_refused\(\s*|return )"([A-Z][a-z]+\w+)"', layers))
    explained = (ROOT / "docs/troubleshooting.md").read_text() + (ROOT / "docs/reference.md").read_text()
    assert [reason for reason in sorted(reasons) if f"`{reason}`" not in explained] == []
