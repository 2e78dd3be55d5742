from dataclasses import replace

import pytest

from evalpond.reports.html.render import write_report

DEFAULT_VIEWPORT = {"width": 1280, "height": 720}


@pytest.fixture(scope="module")
def shared_page(browser):
    """One page for the whole module, because a new page takes longer to open than most tests take to run."""
    with browser.new_page(viewport=DEFAULT_VIEWPORT) as page:
        yield page


@pytest.fixture
def open_report(shared_page):
    """A function that writes the report of `stored_run`, with `changes` to its summary, and opens it.

    The test fails if the page makes a request, writes to the console or raises an error.
    """
    page = shared_page
    unexpected_events = []
    listeners = {
        "request": lambda request: request.is_navigation_request() or unexpected_events.append(request.url),
        "console": lambda message: unexpected_events.append(message.text),
        "pageerror": lambda error: unexpected_events.append(error),
    }
    for event_name, listener in listeners.items():
        page.on(event_name, listener)

    def write_and_open_report(stored_run, **changes):
        write_report(stored_run.warehouse, replace(stored_run.run, **changes))
        # A URL that differs from the current one at most in its fragment might not reload the page.
        page.goto("about:blank")
        page.goto(stored_run.warehouse.get_report_path(stored_run.run.run_id).as_uri())
        return page

    yield write_and_open_report
    if page.viewport_size != DEFAULT_VIEWPORT:
        page.set_viewport_size(DEFAULT_VIEWPORT)
    page.evaluate("0")  # A round trip delivers the page's pending events.
    for event_name, listener in listeners.items():
        page.remove_listener(event_name, listener)
    assert unexpected_events == []
