import pytest

from tests.unit.world import World


@pytest.fixture
def world():
    return World()
