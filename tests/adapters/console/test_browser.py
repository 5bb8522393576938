"""The console in a real browser."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import PATIENCE, chromium, signed_in
from tests.support.console import MARKUP, Visitor, console_server
from tests.support.model_server import Say

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory, model_server):
    with console_server(tmp_path_factory.mktemp("home"), model_server) as server:
        yield server


@pytest.fixture
def complaints():
    found = []
    yield found
    assert not found


@pytest.fixture
def sign_in(browser, server, complaints):
    def sign_in(*caller, path="/console", **options):
        return signed_in(browser, server.url + path, server.token(*caller), complaints, base_url=server.url, **options)

    yield sign_in
    for context in browser.contexts:
        context.close()


def start(page, agent, message):
    page.goto(f"/console/agents/{agent}")
    page.get_by_label("Message").fill(message)
    page.get_by_role("button", name="Start run").click()
    page.wait_for_url("**/runs/*")


def test_turns_arrive_without_disturbing_the_reader(sign_in, model):
    holds = [threading.Event() for _ in range(3)]
    model.script(
        Say("A **first** draft.\n\n" + "And a line.\n\n" * 40, hold=holds[0]),
        Say("It lacks a figure.", hold=holds[1]),
        Say("A second draft, with 42.", hold=holds[2]),
        "APPROVED",
    )
    page = sign_in("alice")
    start(page, "debate", "Write a note.")
    page.evaluate("window.neverReloaded = true")
    expect(page.locator(".turn", has_text="Working")).to_contain_text("writer")

    holds[0].set()
    expect(page.locator(".prose strong")).to_have_text("first")
    page.get_by_text("1 charge").click()
    box = page.get_by_label("Join the conversation")
    box.press_sequentially("Half a thou")
    page.evaluate("scrollTo(0, 300)")
    holds[1].set()
    expect(page.locator(".turn", has_text="turn 2")).to_contain_text("It lacks a figure.")
    assert page.evaluate("scrollY") == 300
    expect(page.locator("#charges")).to_have_attribute("open", "")
    page.keyboard.type("ght")
    expect(box).to_have_value("Half a thought")

    holds[2].set()
    expect(page.locator("#state")).to_have_text("Completed")
    expect(page.get_by_label("Follow up")).to_have_value("Half a thought")
    expect(page.locator(".turn .name")).to_have_text(["alice", "writer", "critic", "writer", "critic", "debate"])
    expect(page.locator("#steps .name")).to_have_text(["writer", "critic"] * 2)
    assert page.evaluate("window.neverReloaded")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download transcript").click()
    assert "critic, turn 2:\n    It lacks a figure." in download.value.path().read_text(encoding="utf-8")


def test_an_approver_lets_a_call_go_ahead_while_its_caller_watches(sign_in):
    approver, caller = sign_in("risk-desk", "--group", "risk", path="/console/approvals"), sign_in("alice")
    expect(approver.get_by_text("Nothing waits for you")).to_be_visible()
    start(caller, "release", "to \u202egnigats")
    expect(caller.locator("#state")).to_have_text("Needs approval")
    expect(caller.get_by_role("button", name="Approve")).to_have_count(0)

    expect(approver.locator("pre")).to_have_text("to U+202Egnigats")
    approver.get_by_label("Note").press("Enter")
    approver.get_by_role("button", name="Approve").click()
    expect(approver.get_by_text("Approved. The run goes on.")).to_be_visible()
    expect(caller.locator("#state")).to_have_text("Completed")


def test_a_run_is_canceled_and_the_list_follows(sign_in, tmp_path):
    page, overview = sign_in("alice"), sign_in("alice", path="/console?agent=waiter")
    start(page, "waiter", str(tmp_path / "never"))
    expect(overview.locator(".runs .state")).to_have_text("Running")
    page.get_by_role("button", name="Cancel run").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator("#outcome")).to_contain_text("Canceled by alice.")
    expect(overview.locator(".runs .state")).to_have_text("Canceled")


def test_markup_is_shown_as_text(sign_in):
    page = sign_in("alice")

    def shows(selector, text):
        expect(page.locator(selector).first).to_contain_text(text)
        expect(page.locator("body :is(img, script), #remote b")).to_have_count(0)

    start(page, "marked", MARKUP)
    shows(".turn .words", MARKUP)
    shows(".turn .prose", MARKUP)
    shows("#artifacts .file > bdi", MARKUP)
    with page.expect_download() as download:
        page.locator("#artifacts").get_by_role("link", name="Download").last.click()
    assert download.value.suggested_filename.startswith("_img src_x onerror_alert(1)")
    page.goto("/console/agents/marked")
    shows("#card", MARKUP)
    shows(".heading", MARKUP)
    page.goto("/console/agents/tools")
    shows("#remote", "<img src=x>tool")
    shows("#remote", "<b>Bold</b>")
    page.goto("/console/agents")
    shows(".cards > :has(#health-marked)", MARKUP)
    expect(page.locator("#health-tools")).to_have_text("Reachable")
    expect(page.locator("#health-down")).to_have_text("Down")


def test_one_caller_cannot_open_anothers_run(sign_in, complaints):
    owner, other = sign_in("alice"), sign_in("bob")
    start(owner, "echo", "For my eyes only.")
    assert other.goto(owner.url).status == 404
    expect(other.get_by_role("alert")).to_contain_text("There is no task")
    assert "my eyes" not in other.content()
    assert "404" in complaints.pop()


def test_it_works_without_javascript(sign_in):
    page = sign_in("alice", java_script_enabled=False)
    start(page, "interviewer", "Hello")
    while not page.get_by_label("Your answer").count():
        page.get_by_role("link", name="Refresh").click()
    page.get_by_role("button", name="Cancel run").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator("#state")).to_have_text("Canceled")
    page.goto("/console/agents")
    page.locator("#health-down").get_by_role("link", name="Check health").click()
    expect(page.locator("#health-down")).to_have_text("Down")


def test_a_line_is_copied_and_a_run_started_from_the_keyboard(sign_in, server):
    page = sign_in("alice", path="/console/agents/echo", permissions=["clipboard-read", "clipboard-write"])
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    button = page.locator(".snippet", has_text="Any MCP client").get_by_role("button")
    button.press("Enter")
    expect(button).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f"{server.url}/mcp"
    page.get_by_label("Message").fill("Hello")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#state")).to_have_text("Completed")


def test_every_page_fits_a_phone_and_raises_no_complaint(sign_in, server, model):
    model.script("| a | b |\n|:-:|--:|\n| " + "wide" * 40 + " | 2 |\n\n```\n" + "x" * 300 + "\n```")
    with Visitor(server.url, server.token("n" * 48)) as visitor:
        runs = [visitor.start("writer", "w" * 300), visitor.start("spender", "3")]
        visitor.once(runs[0], "Completed")
        visitor.once(runs[1], "Needs approval")
    page = sign_in("admin", "--admin", viewport={"width": 340, "height": 700}, color_scheme="dark")
    sections = ["", "/approvals", "/spend?by=caller", "/agents", "/agents/echo", "/agents/tools?check=1"]
    for path in [*runs, *(f"/console{section}" for section in sections)]:
        assert page.goto(path).ok
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/oauth/sign-in*")
    page.goto("/console")
    expect(page.get_by_label("Token")).to_be_visible()
