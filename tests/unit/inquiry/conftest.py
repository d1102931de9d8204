import gzip
import json

import pytest
from click.testing import CliRunner

from abreast.api.config import Config
from abreast.cli import main
from abreast.inquiry.dump import Dump
from abreast.inquiry.scrub import scrubber


@pytest.fixture
def abreast(world, tmp_path):
    def run(*arguments, status=0, stdin=None, config=None):
        objects = {}
        for (kind, _), body in world.objects.items():
            objects.setdefault(kind, []).append(scrubber(kind, [])(body))
        (tmp_path / "dump").write_bytes(gzip.compress(Dump(world.now, "home", config or Config(), objects).to_bytes()))
        words = [*map(str, arguments), "-n", "test", "--from", str(tmp_path / "dump")]
        result = CliRunner().invoke(main, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "json" in arguments else result.output

    return run
