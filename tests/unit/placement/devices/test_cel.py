import pytest

from abreast.api.devices import parse_resource_slice
from abreast.placement.devices.cel import Selector
from tests.devices import device, resource_slice

NVIDIA = "gpu.nvidia.com"
ITS = f"device.attributes['{NVIDIA}']"
MEMORY = f"device.capacity['{NVIDIA}'].memory"
LACKS = None


def parsed(*devices):
    raw = resource_slice("n1", list(devices), driver=NVIDIA)
    raw["metadata"] |= {"uid": "1", "resourceVersion": "1"}
    return parse_resource_slice(raw).devices


def gpu(name, memory, version, **attributes):
    return device(name, attributes | {"driverVersion": {"version": version}}, {"memory": memory})


A100, H100, MIG = DEVICES = parsed(
    gpu("a", "40Gi", "550.9.1", type="gpu", productName="NVIDIA A100-SXM4-40GB", index=0),
    gpu("h", "80Gi", "550.10.0-rc.1", type="gpu", productName="NVIDIA H100", index=2, **{"example.com/fast": True}),
    gpu("m", "4864Mi", "550.10.0", type="mig", productName="NVIDIA A100-SXM4-40GB", profile="1g.5gb"),
)


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        (f"device.driver == '{NVIDIA}' && {ITS}.type == 'gpu'", [True, True, False]),
        (f"device.driver == 'compute-domain.nvidia.com' && {ITS}.id == 0", [False, False, False]),
        (f"{ITS}.type == 'mig' && {ITS}.profile == '1g.5gb'", [False, False, True]),
        (
            f"{ITS}.productName.lowerAscii().matches('^.*a100.*$')\n&&\n({ITS}.index == 0 ||\n {ITS}.index == 2)\n",
            [True, False, LACKS],
        ),
        (f"{ITS}.productName.startsWith('NVIDIA H') // a comment", [False, True, False]),
        (f"{MEMORY}.compareTo(quantity('40Gi')) >= 0", [True, True, False]),
        (f"{MEMORY}.isLessThan(quantity('5G').add(quantity('1G')))", [False, False, True]),
        (f"{MEMORY} == quantity('40960Mi')", [True, False, False]),
        (f"{MEMORY} != quantity('40960Mi')", [False, True, True]),
        (f"{ITS}.driverVersion.isGreaterThan(semver('550.9.1'))", [False, True, True]),
        (f"{ITS}.driverVersion.compareTo(semver('550.10.0')) < 0", [True, True, False]),
        (f"{ITS}.driverVersion == semver('550.10.0')", [False, False, True]),
        (f"{ITS}.driverVersion.minor() == 10", [False, True, True]),
        (f"cel.bind(it, {ITS}, it.type == 'gpu' && it.index > 0)", [False, True, False]),
        (f"cel.bind(a, {ITS}, cel.bind(b, a.type, b == 'gpu' && device.driver != b))", [True, True, False]),
        (f"has({ITS}.profile)", [False, False, True]),
        (f"!has({ITS}.profile)", [True, True, False]),
        (f"has({ITS}.index) && {ITS}.index == 2", [False, True, False]),
        (f"'index' in {ITS}", [True, True, False]),
        (f"{ITS}.type in ['mig', 'vfio']", [False, False, True]),
        ("has(device.attributes['example.com'].fast)", [False, True, False]),
        ("'example.com' in device.attributes", [False, True, False]),
        ("size(device.attributes['example.com']) == 0", [True, False, True]),
        (f"{ITS}.exists(name, name == 'profile')", [False, False, True]),
        (f"[0, 1].exists(n, n == {ITS}.index)", [True, False, LACKS]),
        (f"[0, 1].all(n, n != {ITS}.index)", [False, True, LACKS]),
        ("device.allowMultipleAllocations", [False, False, False]),
        (f"{ITS}.profile == '1g.5gb'", [LACKS, LACKS, True]),
        (f"{ITS}['profile'] == '1g.5gb'", [LACKS, LACKS, True]),
        (f"{ITS}.profile in ['1g.5gb']", [LACKS, LACKS, True]),
        (f"{ITS}.profile.upperAscii().startsWith('1G')", [LACKS, LACKS, True]),
        (f"{ITS}.index % 2 == 0 && {ITS}.index + 1 < 2", [True, False, LACKS]),
        (f"{ITS}.index == 0 ? true : false", [True, False, LACKS]),
        (f"!({ITS}.index == 0)", [False, True, LACKS]),
        (f"{ITS}.index == 0 || {ITS}.type == 'mig'", [True, False, True]),
        (f"device.capacity['{NVIDIA}'].cores.isGreaterThan(quantity('1'))", [LACKS, LACKS, LACKS]),
        ("device.attributes['example.com'].fast", [LACKS, True, LACKS]),
    ],
)
def test_a_selector_answers_for_each_device_in_any_order(text, answers):
    for step in (1, -1):
        selector = Selector(text)

        assert [selector.matches(each) for each in DEVICES[::step] * 2] == answers[::step] * 2
        assert selector.objection is None


@pytest.mark.parametrize(
    ("text", "objection"),
    [
        (f"cidr('10.0.0.0/8').containsIP({ITS}.address)", "the function cidr is not known"),
        (f"{ITS}.?index.orValue(0) == 0", "its syntax is not known"),
        ("", "its syntax is not known"),
        (f"{ITS}.type", "its value is not true or false"),
    ],
)
def test_what_we_cannot_evaluate_is_an_objection(text, objection):
    selector = Selector(text)

    assert not selector.matches(A100)
    assert selector.objection == objection


def test_an_expression_that_would_run_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr("abreast.placement.devices.cel._MAX_STEPS", 2000)
    text = "true"
    for name in "abcdefghijkl":
        text = f"[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all({name}, {text})"
    selector = Selector(text)

    assert not selector.matches(A100)
    assert selector.objection == "it takes too long"


def test_devices_that_agree_in_what_is_read_share_one_evaluation(monkeypatch):
    monkeypatch.setattr("abreast.placement.devices.cel._MAX_STEPS", 200)
    many = parsed(*(gpu(f"g{n}", "80Gi", "1.0.0", type="gpu", uuid=f"GPU-{n}") for n in range(128)))

    assert all(map(Selector(f"{ITS}.type == 'gpu'").matches, many))
