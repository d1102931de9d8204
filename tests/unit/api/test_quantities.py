import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.api.quantity import MAX_AMOUNT, format_amount, parse_amount
from abreast.api.requests import effective_request


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "100m", 100),
        ("cpu", 2, 2000),
        ("cpu", ".5", 500),
        ("cpu", "1n", 1),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "1G", 10**9),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E3", 1000),
        ("memory", "1E", MAX_AMOUNT),
        ("memory", "100m", 1),
        ("nvidia.com/gpu", "+2k", 2000),
    ],
)
def test_a_quantity_is_read_in_the_schedulers_units(resource, quantity, amount):
    assert parse_amount(resource, quantity) == amount


@pytest.mark.parametrize("text", ["", "NaN", "inf", "-1", "1 Gi", "1GB", "1K", "1,5", "1e", "1\n", "1e99999"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_amount("cpu", text)


@given(
    st.sampled_from(["cpu", "memory", "pods"]),
    st.integers(0, 2**20),
    st.sampled_from([1, 1000, 2**20, 10**9]),
)
def test_a_formatted_amount_reads_back(resource, number, unit):
    assert parse_amount(resource, format_amount(resource, number * unit)) == number * unit


def container(cpu, memory="0", name="c", **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu, "memory": memory}}} | fields


def sidecar(cpu):
    return container(cpu, restartPolicy="Always")


def resized(have, **status):
    return {"containerStatuses": [container(have)]} | status


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]


@pytest.mark.parametrize(
    ("spec", "status", "expected"),
    [
        pytest.param(
            {
                "containers": [container("2", "1G"), container("1", "1G")],
                "initContainers": [container("2", "1G"), container("2", "3G")],
            },
            {},
            {"cpu": 3000, "memory": 3 * 10**9},
            id="the larger of the containers' sum and the largest init container",
        ),
        pytest.param({"initContainers": [sidecar("2")]}, {}, {"cpu": 3000}, id="a sidecar adds to the containers"),
        pytest.param(
            {"initContainers": [sidecar("2"), container("4")]},
            {},
            {"cpu": 6000},
            id="and to later init containers",
        ),
        pytest.param(
            {"initContainers": [container("4"), sidecar("2")]},
            {},
            {"cpu": 4000},
            id="but not to earlier ones",
        ),
        pytest.param(
            {"resources": {"requests": {"cpu": "5"}}, "overhead": {"cpu": "250m"}},
            {},
            {"cpu": 5250},
            id="a pod-level request replaces the sum, and overhead comes on top",
        ),
        pytest.param({}, resized("3"), {"cpu": 3000}, id="a shrinking container is charged what it has"),
        pytest.param({}, resized("500m"), {"cpu": 1000}, id="a growing one what it asks for"),
        pytest.param({}, resized("500m", conditions=INFEASIBLE), {"cpu": 500}, id="unless that is infeasible"),
    ],
)
def test_the_effective_request(spec, status, expected):
    pod = {"spec": {"containers": [container("1")]} | spec, "status": status}
    assert dict(effective_request(pod)) == expected | {"pods": 1}
