"""A token that passes for a name would be given to both of a pair, which no two requests have."""

from random import Random
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

import pytest

from lockprobe.jobs.scan.values import is_random


@pytest.mark.parametrize(
    ("alphabet", "length"),
    [
        (digits + "abcdef", 40),
        (digits + "ABCDEF", 64),
        (digits + ascii_lowercase, 32),  # Django's session keys
        (digits + ascii_letters, 30),
        (digits + ascii_letters + "-_", 22),
        (digits + ascii_letters + "+/", 32),
        (ascii_uppercase + "234567", 32),
    ],
)
def test_hardly_a_token_is_missed(alphabet, length):
    lots = Random(1)
    tokens = ("".join(lots.choices(alphabet, k=length)) for _ in range(2000))
    assert sum(not is_random(each) for each in tokens) <= 10


@pytest.mark.parametrize(
    "name",
    [
        "client_credentials_test_app",
        "CreateMonthlyInvoiceJobForAUser",
        "billing.tasks.send_reminders",
        "order-2024-01-15-000123",
        "0001000A000B0002000C",
        "12345678901234567890123",
        "someone.with.a.long.name@example.com",
    ],
)
def test_a_name_is_no_token(name):
    assert not is_random(name)
