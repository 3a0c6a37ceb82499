"""A page in the Chromium that is on PATH, which can reach nothing but one local server."""

import shutil
from contextlib import contextmanager
from importlib.util import find_spec

from tests.servers.base import need

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def need_chromium():
    need(find_spec("playwright"), "Playwright", "make setup")
    need(shutil.which("chromium"), "Chromium", "bash tests/servers/install_chromium.sh")


@contextmanager
def open_page(url, **options):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        context = browser.new_context(base_url=url, locale="en-US", **options)
        context.route(lambda wanted: not wanted.startswith(f"{url}/"), lambda route: route.abort())
        yield context.new_page()
