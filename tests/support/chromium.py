"""A real Chromium, and helpers for the pages that it opens."""

import shutil

import pytest

from support.requirements import require_dependency

CHROMIUM_ARGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable_path = require_dependency(
        shutil.which("chromium") or shutil.which("google-chrome"), "Chromium on PATH"
    )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_ARGS)


def get_texts(page, selector):
    """Return the text content of every element that matches `selector`."""
    return page.locator(selector).all_text_contents()
