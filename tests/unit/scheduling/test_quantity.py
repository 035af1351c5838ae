import re
from random import Random

import pytest

from readygate.scheduling.quantity import format_amount, parse_amount


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "250m", 250),
        ("cpu", 2, 2000),
        ("cpu", 0.1, 100),
        ("cpu", "1.0001", 1001),
        ("cpu", "1n", 1),
        ("cpu", "-1.5", -1500),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", ".5Ki", 512),
        ("memory", "+2.k", 2000),
        ("memory", "1500m", 2),
        ("memory", "12e3", 12_000),
        ("memory", "1E3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "1e999999999999", 2**63 - 1),
        ("cpu", "1e999999999999", 2**63 - 1),
        ("memory", "1e-999999999999", 1),
        ("memory", "0e999999999999", 0),
        ("memory", "0." + "0" * 50 + "1e53", 100),
    ],
)
def test_amounts(resource, quantity, amount):
    assert parse_amount(resource, quantity) == amount


@pytest.mark.parametrize("text", ["", ".", "Gi", "1GB", "1K", "1 Gi", "1e", "1e1.5", "1_0", "٣", True, float("inf")])
def test_a_bad_quantity_is_named(text):
    with pytest.raises(ValueError, match=re.escape(repr(str(text)))):
        parse_amount("memory", text)


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 4000, "4"),
        ("cpu", 4250, "4250m"),
        ("memory", 0, "0"),
        ("memory", 3 * 2**29, "1536Mi"),
        ("ephemeral-storage", 10**9, "1G"),
        ("nvidia.com/gpu", 1024, "1024"),
    ],
)
def test_formatting(resource, amount, text):
    assert format_amount(resource, amount) == text


def test_a_formatted_amount_parses_back():
    random = Random(1)
    for _ in range(500):
        resource = random.choice(["cpu", "memory", "hugepages-2Mi", "pods"])
        amount = random.randint(0, 2000) * random.choice([1000, 1024]) ** random.randint(0, 5)
        assert parse_amount(resource, format_amount(resource, amount)) == amount
