"""No way of writing a Redis URL shows its password."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster.broker.connection import client
from cluster.broker.urls import masked
from cluster.errors import UsageError
from cluster.options import Placement

PLACES = [
    "redis://{}@h",
    "redis://{}:@h",
    "redis://:{}@h:1/0",
    "rediss://me:{}@h?db=1",
    "redis://me:{}",
    "unix://:{}@/s",
    "unix://{}@/s",
    "redis://h?password={}&db=1",
    "redis://h?pass%77ord={}",
    "rediss://h?ssl_password={}",
    "redis://h?PASSWORD={}",
    "unix:///s?password={}",
    "me:{}@h",
    "redis:/{}@h",
    " redis://:{}@h",
    "h:6380,password={},ssl=True",
]


@pytest.mark.parametrize("place", PLACES)
@given(middle=st.text("/?#@&=[]%; ,'\n1é", max_size=3))
def test_no_part_of_a_password_is_shown(place, middle):
    url = place.format(f"XX{middle}ZZ")
    # As URLs, these name a host XX with a password that is the rest.
    if url.startswith(("redis://XX?", "unix://XX/")) or (place == "redis://me:{}" and "@" in middle):
        return
    try:
        settings = client(url).connection_pool.connection_kwargs
        shown = f"{masked(url)} {settings.get('host')} {settings.get('path')}"  # errors of redis-py quote these
    except UsageError as error:
        shown = str(error)
    assert "XX" not in shown
    assert "ZZ" not in shown
    assert "***" in shown


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://secret@h:1", "redis://***@h:1"),
        ("redis://me:secret@[::1]:1/2", "redis://me:***@[::1]:1/2"),
        ("rediss://:a@b@h?ssl_ca_certs=/ca.crt", "rediss://:***@h?ssl_ca_certs=/ca.crt"),
        ("redis://h?password=a@b&db=1", "redis://h?password=***&db=1"),
        ("unix:///run/user@1000.sock?db=1", "unix:///run/user@1000.sock?db=1"),
        ("redis://my_host.example:6379/\n", "redis://my_host.example:6379/"),
    ],
)
def test_the_rest_of_a_url_is_shown(url, shown):
    client(url)
    assert masked(url) == shown


@pytest.mark.parametrize(
    "url", ["redis://", "redis://:6379", "redis://:pw@", "redis://h/db", "redis://h:port", "http://h", "redis://h?x=1"]
)
def test_a_url_that_would_lead_elsewhere_is_refused(url):
    with pytest.raises(UsageError, match="not a Redis URL"):
        client(url)


def test_a_placement_does_not_print_its_url():
    assert "secret" not in repr(Placement("redis://:secret@h"))
