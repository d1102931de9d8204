"""Every kind of workload, with the one label and nothing else."""

import pytest

from tests import workloads
from tests.workloads import AT_THE_GATE, SUSPENDABLE

pytestmark = [pytest.mark.both_ways, pytest.mark.parametrize("kind", [*SUSPENDABLE, *AT_THE_GATE])]


def test_two_that_each_need_the_whole_cluster_run_in_turn(cluster, kind):
    workloads.two_run_in_turn(cluster, kind, 10)


@pytest.mark.heavy
def test_one_is_preempted_and_comes_back(cluster, kind):
    workloads.one_is_preempted_and_comes_back(cluster, kind, 5)


def test_one_that_is_deleted_while_it_waits_leaves_nothing(cluster, kind):
    workloads.one_that_is_deleted_while_it_waits_leaves_nothing(cluster, kind)
