"""How `queues` shows an amount."""

import pytest

from abreast.cli.queues import _rounded


@pytest.mark.parametrize(
    ("resource", "amount", "shown"),
    [
        ("cpu", "898833m", "~899"),
        ("cpu", "1500m", "1500m"),
        ("memory", "3477133940053", "~3238Gi"),
        ("memory", "17645Gi", "17645Gi"),
        ("memory", "123456789", "123456789"),
        ("example.com/slots", "1234567", "1234567"),
    ],
)
def test_only_a_long_amount_that_loses_little_is_rounded(resource, amount, shown):
    assert _rounded(resource, amount) == shown
