import pytest

from abreast.sandbox.controllers import Controllers
from tests.virtual.client import VirtualClient


@pytest.fixture
def cluster(cluster):
    cluster.start(Controllers(VirtualClient(cluster.api)).run())
    return cluster
