"""Only `make chaos` runs most of the breakages, so a renaming would otherwise disarm one unnoticed."""

import pytest

from tests.chaos.broken import BREAKAGES


@pytest.mark.parametrize("promise", BREAKAGES)
def test_what_a_breakage_replaces_exists(promise):
    assert [name for owner, name, _ in BREAKAGES[promise] if not hasattr(owner, name)] == []
