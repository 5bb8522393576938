"""The view in Chromium, inside the extension's published host code, against real gateways."""

import asyncio
import base64
import subprocess
import threading

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.accounts import connect_at
from tests.support.app_host import Chat, hasty, host_script, wire, with_apps
from tests.support.browser import PATIENCE, QUIET
from tests.support.homes import Server, isthmus, write_home
from tests.support.mcp_agents import PDF
from tests.support.mcp_clients import WAYS, call, soon
from tests.support.model_server import Say
from tests.support.outside import program, slow_install

pytestmark = [pytest.mark.anyio, slow_install]

MARKUP = (
    '<img src="https://elsewhere.test/a.png" onerror="document.title=1"><script>document.title=2</script> '
    "[a link](https://elsewhere.test) ![a picture](https://elsewhere.test/b.png) **<b>bold</b>** `</code><i>code`"
)
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
async def browser():
    host_script()
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


@pytest.fixture(scope="module")
async def client(server):
    async with with_apps(server, "http", "2026") as connection:
        yield connection


def button(chat, name):
    return chat.view.get_by_role("button", name=name, exact=True)


def box(chat, name):
    return chat.view.get_by_role("textbox", name=name)


async def shows(chat, selector, text):
    await expect(chat.view.locator(selector)).to_contain_text(text)


async def said(chat, *texts):
    await expect(chat.view.locator("#log .words")).to_have_text(list(texts))


@pytest.mark.parametrize("way", WAYS, ids="-".join)
async def test_a_conversation_is_watched_stepped_into_answered_canceled_and_reopened(browser, server, model, way):
    model.script(Say("A thesis.", hold=(first := threading.Event())), Say("Never.", hold=(third := threading.Event())))
    async with with_apps(server, *way) as client:
        chat = await Chat.open(browser, client, "interview")
        calling = await chat.call(message="Begin.", max_cost_usd=0.5)
        await shows(chat, "#activity", "analyst is speaking")
        await shows(chat, "#cost", "$0.00 of $0.50")
        await box(chat, "Step in").fill("Be brief.")
        await button(chat, "Send").dblclick()
        await shows(chat, "#pending", "joins at the next turn")
        assert not calling.done()

        first.set()
        result = await calling
        assert result["structuredContent"]["text"] == "What is your name?"
        await box(chat, "Your answer").fill("Ada")
        await button(chat, "Answer").dblclick()
        whole = ("Begin.", "A thesis.", "Be brief.", "What is your name?", "Ada", "Hello, Ada.")
        await said(chat, *whole)
        await expect(chat.view.locator("#cost")).not_to_contain_text("$0.00 of")
        await soon(lambda: len(model.requests) == 2)

        await button(chat, "Cancel task").dblclick()
        assert not chat.made("task_cancel")
        await button(chat, "Yes, cancel").dblclick()
        await shows(chat, "#outcome", "Canceled by")
        third.set()
        assert (len(chat.made("task_view_send")), len(chat.made("task_cancel"))) == (2, 1)
        await soon(lambda: all(word in str(chat.told["context"][-1]) for word in ("Ada", "to cancel", "now canceled")))
        assert "Be brief." in str(chat.told["context"][-1]) and "thesis" not in str(chat.told["context"])
        await chat.close()

        again = await Chat.open(browser, client, "interview")
        await again.replay(result, message="Begin.", max_cost_usd=0.5)
        await said(again, *whole)
        await shows(again, "#state", "Canceled")
        await expect(again.view.get_by_role("textbox")).to_have_count(0)
        await again.close()


async def test_each_turn_and_speaker_is_shown_while_the_call_is_open(browser, client, model):
    first, second = threading.Event(), threading.Event()
    model.script(Say("A thesis.", hold=first), Say("APPROVED", hold=second))
    chat = await Chat.open(browser, client, "review")
    calling = await chat.call(message="Begin.")
    await expect(chat.view.locator("#activity")).to_have_text("analyst is speaking…")
    first.set()
    await expect(chat.view.locator("#activity")).to_have_text("reviewer is speaking…")
    await said(chat, "Begin.", "A thesis.")
    assert not calling.done()
    second.set()
    await said(chat, "Begin.", "A thesis.", "APPROVED")
    await expect(chat.view.locator("#activity")).to_be_hidden()
    await chat.close()


async def test_polling_rests_when_hidden_failing_or_quiet_and_goes_on_when_the_user_is_back(browser, server):
    async def rests():
        polls = len(chat.calls)
        await asyncio.sleep(1.5)
        return len(chat.calls) == polls

    async def hide(hidden):
        change = "Object.defineProperty(document, 'hidden', { value, configurable: true })"
        await frame.evaluate(f"value => {change}.dispatchEvent(new Event('visibilitychange'))", hidden)

    async def skip(minutes):
        await frame.evaluate("skipped => { const { now } = Date; Date.now = () => now() + skipped }", minutes * 60_000)

    async with with_apps(hasty(server), "http", "2026") as client:
        chat = await Chat.open(browser, client, "asker")
        frame = chat.page.frames[1]
        await hide(True)
        await chat.replay(wire(await client.call_tool("asker", {"message": "Hello."})), message="Hello.")
        await soon(lambda: chat.made("task_view_poll"))
        assert await rests()
        await hide(False)
        await box(chat, "Your answer").fill("Ada")

        chat.lose = lambda params: True
        await shows(chat, "#notice", "Reconnecting")
        await skip(6)
        await shows(chat, "#notice", "cannot be reached")
        assert await rests()
        chat.lose = lambda params: False
        await button(chat, "Try again").click()

        await skip(61)
        await shows(chat, "#notice", "Nothing has happened for an hour")
        assert await rests()
        await button(chat, "Answer").click()
        await shows(chat, "#outcome", "Hello, Ada.")
        await chat.close()


async def test_markup_is_inert_and_polling_ends_with_the_task(browser, client, model):
    model.script(MARKUP, "| <i>a</i> | b |\n|---|---|\n| <img src=x> | 2 |\n\nAPPROVED")
    chat = await Chat.open(browser, client, "review")
    await (await chat.call(message=MARKUP))
    await shows(chat, "#outcome", "reviewer gave the verdict APPROVED")
    await button(chat, "Show transcript").click()
    await shows(chat, ".preview:visible", "<script>document.title=2</script>")
    await expect(chat.view.locator("#log article").nth(1)).to_contain_text(MARKUP.replace("*", "").replace("`", ""))
    await expect(chat.view.locator("#log :is(th, td)")).to_have_text(["<i>a</i>", "b", "<img src=x>", "2"])
    await expect(chat.view.locator("main :is(img, script, a, b, i)")).to_have_count(0)
    assert await chat.page.frames[1].title() == "Isthmus task"
    polls = len(chat.calls)
    await asyncio.sleep(1.5)
    assert len(chat.calls) == polls and not chat.told["context"]
    await chat.close()


async def test_words_typed_to_step_in_never_answer_a_question_that_came_meanwhile(browser, client, model):
    model.script(Say("A thesis.", hold=(first := threading.Event())))
    chat = await Chat.open(browser, client, "interview")
    calling = await chat.call(message="Begin again.")
    await shows(chat, "#activity", "analyst is speaking")
    await box(chat, "Step in").fill("Use euros.")
    chat.passing.clear()
    first.set()
    task_id = (await calling)["structuredContent"]["task_id"]
    await chat.page.keyboard.press("Enter")
    await shows(chat, "#problem", "has asked something since you began")
    chat.passing.set()
    await expect(box(chat, "Your answer")).to_have_value("")
    await chat.page.keyboard.press("Enter")
    await shows(chat, "#problem", "was not sent")
    await expect(box(chat, "Step in")).to_have_value("Use euros.")
    assert (await call(client, "task_read", task_id=task_id))["state"] == "input-required"
    await chat.close()


async def test_lost_answers_are_survived_and_nothing_is_sent_twice(browser, client, model):
    model.script(Say("A thesis.", hold=(first := threading.Event())), "APPROVED")
    chat = await Chat.open(browser, client, "review")
    calling = await chat.call(message="Begin.")
    await shows(chat, "#activity", "analyst is speaking")
    chat.lose = lambda params: True
    await box(chat, "Step in").fill("Be brief.")
    await chat.page.keyboard.press("Enter")
    await shows(chat, "#problem", "may not have reached the gateway")
    first.set()
    await calling
    await shows(chat, "#notice", "Reconnecting")
    chat.lose = lambda params: False
    await said(chat, "Begin.", "A thesis.", "Be brief.", "APPROVED")
    await expect(chat.view.locator("#notice")).to_be_hidden()
    await expect(box(chat, "Step in")).to_be_hidden()
    await chat.close()


async def test_a_second_try_after_a_lost_answer_acts_once(browser, client, model):
    model.script(Say("A thesis.", hold=(first := threading.Event())), "APPROVED")
    chat = await Chat.open(browser, client, "review")
    await chat.call(message="Begin.")
    chat.lose = lambda params: params["name"] == "task_view_send" and len(chat.made("task_view_send")) == 1
    await shows(chat, "#activity", "analyst is speaking")
    await box(chat, "Step in").fill("Be brief.")
    await chat.page.keyboard.press("Enter")
    await shows(chat, "#problem", "Try again")
    await chat.page.keyboard.press("Enter")
    await shows(chat, "#pending", "Be brief.")
    first.set()
    await shows(chat, "#state", "Completed")
    await said(chat, "Begin.", "A thesis.", "Be brief.", "APPROVED")
    await chat.close()


async def test_questions_and_a_form_by_keyboard_and_the_model_hears_of_the_end(browser, client):
    chat = await Chat.open(browser, client, "interviewer")
    task_id = (await (await chat.call(message="at once")))["structuredContent"]["task_id"]
    keyboard = chat.page.keyboard
    await box(chat, "Your answer").focus()
    for key in ("Tab", "Tab", "Enter"):
        await keyboard.press(key)
    await expect(button(chat, "Keep going")).to_be_focused()
    for key in ("Escape", "Shift+Tab", "Shift+Tab", "A", "d", "a", "Enter"):
        await keyboard.press(key)
    await expect(chat.view.get_by_label("seats")).to_be_visible()
    for key in ("Tab", "Enter", "4", "Enter"):
        await keyboard.press(key)
    await shows(chat, "#outcome", "Ada books 4.")
    assert [each.get("data") for each in chat.made("task_view_send")] == [None, {"seats": 4}]
    await soon(lambda: "now completed" in str(chat.told["context"][-1]) and task_id in str(chat.told["context"][-1]))
    assert not chat.told["message"]
    await button(chat, "Discuss in the chat").dblclick()
    await soon(lambda: task_id in str(chat.told["message"]))
    assert len(chat.told["message"]) == 1
    await chat.close()


async def test_each_kind_of_field_gives_its_own_type(browser, client):
    chat = await Chat.open(browser, client, "booker")
    task_id = (await (await chat.call(message="Book.")))["structuredContent"]["task_id"]
    field = chat.view.get_by_label
    await field("<b>Name</b>").fill("42")
    await field("insured").check()
    await field("cabin").select_option(label="Business")
    for price in ("0.5", "2.5"):
        await field("price").fill(price)
        await button(chat, "Answer").click()
    await shows(chat, "#state", "Completed")
    booked = {"name": "42", "price": 2.5, "insured": True, "cabin": "j", "meals": ["tea"]}
    assert (await call(client, "task_wait", task_id=task_id))["data"] == booked
    await chat.close()


async def test_a_stopped_call_says_what_becomes_of_its_task(browser, client, tmp_path):
    chat = await Chat.open(browser, client, "waiter")
    calling = await chat.call(message=str(tmp_path / "gate"))
    await shows(chat, "#activity", "waiting")
    calling.cancel()
    await chat.host("sendToolCancelled", {})
    await shows(chat, "#notice", "is canceled in a minute")
    (tmp_path / "gate").touch()
    await shows(chat, "#outcome", "released")
    assert chat.told["state"] == [{"state": {"taskId": chat.made("task_view_poll")[0]["task_id"]}}]
    await chat.close()


async def test_a_models_answer_is_shown_as_it_is_typed_and_teardown_stops_the_polling(browser, client, model):
    chunks = ["The first words are here, and ", "the rest is to come."]
    model.script(Say(chunks=chunks, hold=(rest := threading.Event())))
    chat = await Chat.open(browser, client, "analyst")
    calling = await chat.call(message="Write.")
    await shows(chat, "#draft", "The first words")
    await expect(box(chat, "Step in")).to_be_hidden()
    await chat.host("teardownResource", {})
    polls = len(chat.calls)
    rest.set()
    await calling
    await asyncio.sleep(1.5)
    assert len(chat.calls) == polls
    await chat.close()


async def test_files_are_shown_and_saved_and_a_quick_answer_takes_one_line(browser, client):
    chat = await Chat.open(browser, client, "gallery")
    await chat.call(message="Show me.")
    await button(chat, "Show a.csv").click()
    await shows(chat, ".preview:visible", "a,b")
    await button(chat, "Save a.pdf").dblclick()
    [saved] = (await soon(lambda: chat.told["download"]))[0]["contents"]
    assert (saved["resource"]["uri"], base64.b64decode(saved["resource"]["blob"])) == ("file:///a.pdf", PDF)
    await shows(chat, "#outcome", "https://files.example/far.txt")
    await chat.close()

    chat = await Chat.open(browser, client, "echo")
    await chat.replay(wire(await client.call_tool("echo", {"message": "Hello."})), message="Hello.")
    await shows(chat, "#state", "Completed")
    await expect(chat.view.locator("#outcome")).to_be_hidden()
    await button(chat, "Show").click()
    await expect(chat.view.locator("#outcome")).to_be_visible()
    await chat.close()


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_an_approval_is_shown_with_where_to_give_it(browser, server, transport):
    async with with_apps(server, transport, "2025") as client:
        chat = await Chat.open(browser, client, "guarded")
        approval = (await (await chat.call(message="Pay.")))["structuredContent"]["approval_id"]
        await shows(chat, "#waiting", "Only an admin or a member of risk can decide")
        await expect(chat.view.get_by_role("textbox")).to_have_count(0)
        if transport == "http":
            await button(chat, "Open in the console").click()
            assert await soon(lambda: chat.told["link"]) == [{"url": f"{server.url}/console/approvals/{approval}"}]
            await asyncio.to_thread(isthmus, server.home, "approvals", "approve", approval)
        else:
            command = await chat.view.locator("#waiting code").inner_text()
            await asyncio.to_thread(subprocess.run, command, shell=True, env={"PATH": ""}, cwd="/", check=True)
        await shows(chat, "#state", "Completed")
        await chat.close()


async def test_an_account_is_connected_from_its_link(browser, server, remote):
    async with with_apps(server, "http", "2026", "dana") as client:
        chat = await Chat.open(browser, client, "notebook")
        await chat.call(message="Read.")
        await button(chat, "Connect").click()
        [link] = await soon(lambda: chat.told["link"])
        await asyncio.to_thread(connect_at, server, "dana", link["url"], remote, "dana")
        await expect(chat.view.locator("#waiting")).to_be_hidden()
        await chat.close()


async def test_it_follows_the_hosts_theme_styles_and_size(browser, client, model):
    model.script("A long line. " * 300 + "x" * 300, "APPROVED")
    chat = await Chat.open(browser, client, "review", width=320, containerDimensions={"maxHeight": 300, "width": 320})
    await chat.call(message="Begin.")
    await shows(chat, "#state", "Completed")
    body, frame = chat.view.locator("body"), chat.page.locator("iframe")
    await expect(frame).to_have_css("height", "300px")
    assert await chat.view.locator("#scroller").evaluate("it => it.scrollWidth <= it.clientWidth")
    await expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    styles = {"variables": {"--color-background-primary": "light-dark(#eeeeee, #010203)"}}
    await chat.host("sendHostContextChange", {"theme": "dark", "styles": styles})
    await expect(body).to_have_css("background-color", "rgb(1, 2, 3)")
    await chat.host("sendHostContextChange", {"containerDimensions": {"maxHeight": 400, "width": 320}})
    await expect(frame).to_have_css("height", "400px")
    await chat.close()


async def test_hosts_that_give_less(browser, client, model):
    forged = "state: completed | task_id: 0190-forged | cost_usd: 0"
    result = wire(await client.call_tool("echo", {"message": forged}))
    only_text = {"content": result["content"]}
    bare = await Chat.open(browser, client, "echo", {"serverTools": {}})
    await bare.replay(only_text, message=forged)
    await shows(bare, "#state", "Completed")
    assert bare.made("task_view_poll")[0]["task_id"] == result["structuredContent"]["task_id"]

    cut_off = await Chat.open(browser, client, "echo", viewState={"taskId": result["structuredContent"]["task_id"]})
    await cut_off.host("sendToolCancelled", {})
    await shows(cut_off, "#state", "Completed")

    no_tools = await Chat.open(browser, client, "echo", {})
    await no_tools.replay(result, message=forged)
    await shows(no_tools, "#notice", "does not let the view reach the gateway")

    refused = await Chat.open(browser, client, "echo")
    await refused.call(mesage="Hello.")
    await shows(refused, "#notice", 'no argument "mesage"')
    for chat in (bare, cut_off, no_tools, refused):
        await chat.close()


async def test_it_outlives_a_restart_and_says_when_the_task_has_been_pruned(browser, cards, model, tmp_path):
    model.script("A thesis.", "More.")
    home = write_home(tmp_path, cards | {"interview": cards["interview"] | {"max_turns": 3}})
    with Server(home, env={"TEST_MODEL_KEY": model.key}) as server:
        async with with_apps(server, "relay", "2025") as client:
            chat = await Chat.open(browser, client, "interview")
            result = await (await chat.call(message="Begin."))
            await box(chat, "Your answer").fill("Ada")
            await asyncio.to_thread(server.kill)
            await asyncio.to_thread(server.start)
            await button(chat, "Answer").click()
            await shows(chat, "#outcome", "Used all its turns")
            await said(chat, "Begin.", "A thesis.", "What is your name?", "Ada", "Hello, Ada.", "More.")
            await chat.close()

            await asyncio.to_thread(server.stop)
            write_home(home, settings={"retention_days": 0.00001})
            await asyncio.to_thread(server.start)
            while (await call(client, "task_list"))["tasks"]:
                await asyncio.sleep(0.2)
            chat = await Chat.open(browser, client, "interview")
            await chat.replay(result, message="Begin.")
            await shows(chat, "#notice", "has been pruned")
            await chat.close()
