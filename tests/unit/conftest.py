import pytest

from abreast.placement import backlog
from abreast.placement.pending import retries
from tests.unit.world import World


@pytest.fixture
def world():
    return World()


@pytest.fixture(params=["short", "long"])
def any_length(request, monkeypatch):
    if request.param == "long":
        monkeypatch.setattr(retries, "SHORT_BACKLOG", 0)
        monkeypatch.setattr(backlog, "SHORT_BACKLOG", 0)
