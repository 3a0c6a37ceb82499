from contextlib import ExitStack

import pytest

from tests.support.proxy import relay_to


@pytest.fixture
def through_relay():
    """Gives a relay in front of a database, and the URL that leads through it."""
    with ExitStack() as stack:

        def start(db):
            relay = stack.enter_context(relay_to(db.server))
            return relay, db.url.replace(f":{db.server.port}/", f":{relay.port}/")

        yield start
