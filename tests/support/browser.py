"""The system's Chromium, driven by Playwright and kept off the network."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.outside import program

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE = 60_000


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


def blank_page(browser, complaints, **options):
    """A page with cookies of its own. Errors and breaches of the CSP are added to `complaints`."""
    # Without a graphics card, a badge that pulses keeps a core busy.
    page = browser.new_context(reduced_motion="reduce", **options).new_page()
    page.set_default_timeout(PATIENCE)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    return page


def signed_in(browser, url, token, complaints, **options):
    """A page at `url`, reached through the sign-in form."""
    page = blank_page(browser, complaints, **options)
    page.goto(url)
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(url)
    return page
