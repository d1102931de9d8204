"""The annotation abreast.dev/spec."""

import pytest

from abreast.api.stated_spec import stated_spec

SPEC = "abreast.dev/spec"


@pytest.mark.parametrize(
    "text",
    [
        "maxRuntimeSeconds: 60",
        '{"maxRuntimeSeconds": 60}',
        "---\r\n# a minute\r\nmaxRuntimeSeconds: 60\r\n\r\n",
        "  maxRuntimeSeconds: 60\n  topology:\n",
    ],
)
def test_it_is_read_as_people_write_it(text):
    assert stated_spec({SPEC: text}) == {"maxRuntimeSeconds": 60}


def test_a_time_need_not_be_in_quotes():
    assert stated_spec({SPEC: "scheduleDeadline: 2027-01-08T09:00:00Z"}) == {
        "scheduleDeadline": "2027-01-08T09:00:00+00:00"
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("scheduleDeadline: friday", "scheduleDeadline: write a time with its zone"),
        ("maxRuntimeSecond: 60", "unknown field maxRuntimeSecond; did you mean maxRuntimeSeconds?"),
        ("topology: {require: rack}", "unknown field topology.require"),
        ("maxRuntimeSeconds: 4h", "maxRuntimeSeconds: Input should be a valid integer"),
        ("minMember: 0", "minMember: Input should be greater than or equal to 1"),
        ("minMember: 3\nmaxMember: 2", "maxMember must be at least minMember"),
        ("minMember: 1\nminMember: 2", "line 2: minMember is given twice"),
        ("minMember=1", "it must be fields of a PodGroup's spec"),
        ("a: &a [1]\nb: *a", "YAML alias"),
        ("[" * 5000, "is wrong"),
        ("1: 2", "is wrong"),
        ("maxRuntimeSeconds: 0600", "0600 is ambiguous"),
        ("maxRuntimeSeconds: 4:00:00", "4:00:00 is ambiguous"),
        ("maxRuntimeSeconds: 4h", "the number of seconds"),
        ("minResources: {cpu: 0.5}", "minResources.cpu: write a quantity"),
        ("topology: {required: a b}", "'a b' is not a valid name"),
    ],
)
def test_a_wrong_one_is_refused_with_the_fields_name(text, cause):
    with pytest.raises(ValueError, match=r"the annotation abreast\.dev/spec is wrong") as error:
        stated_spec({SPEC: text})
    assert cause in str(error.value)
