from contextlib import ExitStack

import pytest

from tests.support.proxy import proxy_to


@pytest.fixture
def through_proxy():
    """Gives a proxy in front of a database, and the URL that leads through it."""
    with ExitStack() as stack:

        def start(db):
            proxy = stack.enter_context(proxy_to(db.server))
            return proxy, db.url.replace(f":{db.server.port}/", f":{proxy.port}/")

        yield start
