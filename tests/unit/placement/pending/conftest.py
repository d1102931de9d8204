import pytest

from abreast.placement import backlog
from abreast.placement.pending import retries


@pytest.fixture(params=["short", "long"])
def any_length(request, monkeypatch):
    if request.param == "long":
        monkeypatch.setattr(retries, "SHORT_BACKLOG", 0)
        monkeypatch.setattr(backlog, "SHORT_BACKLOG", 0)
