"""One session with a server, living in a task of its own and shared by concurrent calls."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, cast

import mcp_types as types
from mcp import Client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import MCPError, UrlElicitationRequiredError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from isthmus.adapters.http.x402 import SETTLEMENT_META, Payment
from isthmus.adapters.mcp.client import content, older_sdk
from isthmus.adapters.mcp.client.calls import Call
from isthmus.adapters.mcp.client.http import Undelivered
from isthmus.adapters.mcp.client.normalising_transport import set_aside
from isthmus.adapters.mcp.client.outcomes import About, Asking, Broken, Reply, Result
from isthmus.adapters.mcp.client.question_router import QuestionRouter, calling
from isthmus.gateway.agents.offers import Ability, suspect_rule
from isthmus.gateway.agents.tool_schemas import for_models
from isthmus.gateway.background import cancel_and_wait
from isthmus.gateway.json import Json
from isthmus.gateway.offload import offload
from isthmus.gateway.version import VERSION

log = logging.getLogger(__name__)

START = 90.0
"""Seconds for a server to start and list its tools. A launcher such as npx may have to download it first."""
LIST = 30.0
RESPONSE = 3.0
"""Seconds in which a program must show that a canceled call has not left it stuck."""
FRESH = 60.0
"""Seconds after which the tools are listed again when next wanted, since not every server announces changes."""
MOST_PAGES = 200

Transport = Callable[[Callable[[str], None]], AbstractAsyncContextManager[tuple[Any, Any]]]
"""Takes the function to call with the reason, should it fail for good."""


class Connection:
    """Opens a session, keeps its list of tools, and makes calls on it."""

    def __init__(
        self,
        name: str,
        transport: Transport,
        on_tools: Callable[[About], None],
        on_loose: Callable[[set[str]], None],
        *,
        probe: bool = True,
    ) -> None:
        """With `probe` it first asks for the newest revision, and else begins with the older handshake."""
        self.question_router = QuestionRouter(on_loose)
        self.failure: str | None = None
        self.failed_at = 0.0
        self.retired = False
        """It takes no more calls, and closes when those that it has are over."""
        self.modern = False
        self.left_at_once = False
        """Its program ended before a revision was agreed."""
        self._greeted = False
        self._name = name
        self._on_tools = on_tools
        options: dict[str, Any] = {} if older_sdk.IN_USE else {"validate_tool_results": False}
        self._client = Client(
            cast(Any, transport(self._lost)),
            client_info=types.Implementation(name="isthmus", version=VERSION),
            elicitation_callback=self._elicit,
            message_handler=self._notice,
            cache=None,
            mode="auto" if probe else "legacy",
            **options,
        )
        self._listed_at = 0.0
        self._outdated = asyncio.Event()
        self._closing = asyncio.Event()
        self._ready = asyncio.Event()
        self._starting: asyncio.Timeout | None = None
        self.task = asyncio.create_task(self._live(), context=contextvars.Context())

    async def ready(self) -> None:
        await self._ready.wait()
        if self.retired:
            raise Broken(self.failure or "The connection to it was closed.", unsent=True)

    def refresh_if_old(self) -> None:
        if time.monotonic() > self._listed_at + FRESH:
            self._outdated.set()

    async def retire_unless_responsive(self) -> None:
        """Asks for the tools, since the newest revision has no ping."""
        try:
            async with asyncio.timeout(RESPONSE):
                await self._client.list_tools()
        except TimeoutError:
            log.warning('The MCP server of "%s" has stopped answering, so it is replaced.', self._name)
            self.retire()
        except Exception as error:
            log.debug('The MCP server of "%s" answered a check with %r', self._name, error)

    def retire(self) -> None:
        self.retired = True
        if not self.question_router.calls:
            self.close()

    def close(self) -> None:
        self.retired = True
        self._closing.set()
        if self._starting and not self._starting.expired():
            self._starting.reschedule(0)

    def _lost(self, reason: str) -> None:
        self.left_at_once = not (self._greeted or self._closing.is_set())
        self._fail(reason)

    def _fail(self, reason: str) -> None:
        if not self._closing.is_set():
            self.failure, self.failed_at = reason, time.monotonic()
            level = logging.INFO if self.left_at_once and self._client.mode == "auto" else logging.WARNING
            log.log(level, 'The MCP server of "%s" failed. %s', self._name, reason)
        self.retired = True
        self._closing.set()
        self._ready.set()

    async def _live(self) -> None:
        older_sdk.failures.set([])
        try:
            async with asyncio.timeout(0 if self.retired else START) as self._starting, self._client:
                self._greeted = True
                if older_sdk.IN_USE:
                    older_sdk.skip_validation(self._client)
                self.modern = self._client.protocol_version in MODERN_PROTOCOL_VERSIONS
                await self._list()
                self._starting.reschedule(None)
                self._starting = None
                self._ready.set()
                duties = [asyncio.create_task(duty()) for duty in (self._keep_listed, self._listen)]
                await self._closing.wait()
                await cancel_and_wait(*duties)
        except Exception as error:
            self._fail(str(self._explained(error)))
        finally:
            self._starting = None
            self._fail("The connection to it was closed.")

    # Tools

    async def _list(self) -> None:
        older_sdk.failures.set([])
        client, cursor = self._client, None
        tools: dict[str, Ability] = {}
        followed: set[str] = set()
        for _ in range(MOST_PAGES):
            try:
                page = await client.list_tools(cursor=cursor)
            except MCPError as error:
                # Some servers end their list with an empty cursor, and refuse it when it comes back.
                if cursor != "" or older_sdk.is_closed(error):
                    raise
                break
            known = len(tools)
            for tool in page.tools:
                tools.setdefault(tool.name, content.ability(tool))
            cursor = page.next_cursor
            repeats = cursor in followed and len(tools) == known
            if cursor is None or repeats or not (cursor or self.modern):
                break
            followed.add(cursor)
        else:
            log.warning('"%s" lists more than %d pages of tools. The rest are left out.', self._name, MOST_PAGES)
        await offload(tools, _prepare, tools.values())
        self._listed_at = time.monotonic()
        info = client.server_info
        name, title = (info.name, info.title) if info else (None, None)
        self._on_tools(About(name=name, title=title, instructions=client.instructions, tools=[*tools.values()]))

    async def _keep_listed(self) -> None:
        while not self.retired:
            await self._outdated.wait()
            self._outdated.clear()
            await self.list_again(LIST)
            await asyncio.sleep(0.2)

    async def list_again(self, seconds: float) -> bool:
        """False if that failed, which retires it."""
        try:
            async with asyncio.timeout(seconds):
                await self._list()
        except TimeoutError:
            # A server that does one thing at a time is only busy.
            if not self.question_router.calls:
                self.retire()
        except Exception as error:
            log.warning('The tools of "%s" could not be listed again. %s', self._name, self._explained(error))
            self.retire()
        return not self.retired

    async def _listen(self) -> None:
        tools = self._client.server_capabilities.tools
        pause = 1.0
        while self.modern and tools and tools.list_changed and not self.retired:
            with suppress(MCPError, SubscriptionLost):
                async with self._client.listen(tools_list_changed=True) as changes:
                    self._outdated.set()  # For a change made while nobody listened.
                    async for _ in changes:
                        self._outdated.set()
            await asyncio.sleep(pause := min(2 * pause, FRESH))

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._outdated.set()

    # Calls

    def call(
        self,
        tool: str,
        arguments: dict[str, Json],
        *,
        caller: str,
        trace: str | None,
        replies: Mapping[str, Reply],
        state: str | None,
        payment: Payment | None = None,
    ) -> Call:
        meta = ({"traceparent": trace} if trace else {}) | (payment.meta if payment else {})

        async def work(call: Call) -> Result | Asking:
            calling.set(call)
            aside: list[Json] = []
            set_aside.set(aside)
            older_sdk.failures.set([])
            try:
                result = await self._client.session.call_tool(
                    tool,
                    arguments,
                    progress_callback=call.progress,
                    input_responses={name: _elicited(reply) for name, reply in replies.items()} or None,
                    request_state=state,
                    meta=cast(types.RequestParamsMeta, meta) or None,
                    allow_input_required=True,
                )
            except Exception as error:
                return self._failed(error)
            if aside and isinstance(result, types.CallToolResult):
                result.structured_content = aside[0]
            if payment:
                payment.note((result.meta or {}).get(SETTLEMENT_META))
            return content.outcome(result)

        call = Call(tool, caller, work)
        call.payment = payment
        self.question_router.add(call)
        call.task.add_done_callback(lambda _: self.retire() if self.retired else None)
        return call

    def _failed(self, error: Exception) -> Asking:
        if isinstance(error, MCPError) and error.code == types.URL_ELICITATION_REQUIRED:
            with suppress(ValueError, AttributeError, TypeError):
                if links := UrlElicitationRequiredError.from_error(error.error).elicitations:
                    return Asking({str(at): content.question(link) for at, link in enumerate(links)}, "repeat")
        broken = self._explained(error)
        if broken.unsent and broken.curable:
            self.retired = True
        self._outdated.set()  # The tool may be gone, or the server may have been replaced.
        raise broken from None

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        try:
            call = await self.question_router.asker()
            return _elicited(await call.ask(content.question(params)))
        except Broken as broken:
            return types.ErrorData(code=types.INVALID_REQUEST, message=str(broken))

    def _explained(self, error: BaseException) -> Broken:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        match error:
            case Broken():
                return error
            case MCPError() if older_sdk.is_closed(error):
                if isinstance(cause := older_sdk.cause_of(error), Undelivered):
                    return cause.broken
                return Broken(self.failure or "The connection to it broke off.", curable=True)
            case TimeoutError():
                return Broken(f"It did not start and list its tools within {START:g} s.")
            case ValidationError() | MCPError(code=types.PARSE_ERROR):
                return Broken("It sent something that is not valid MCP.")
            case MCPError():
                return Broken(f"It answered with error {error.code}: {error.message[:2000]}")
        log.error('Speaking to the MCP server of "%s" failed', self._name, exc_info=error)
        return Broken("It could not be understood. The gateway's log has the cause.")


def _prepare(tools: Iterable[Ability]) -> None:
    """Screens and converts each tool now, off the event loop. Both are remembered for whoever needs them."""
    for tool in tools:
        suspect_rule(tool)
        for_models(tool.input_schema)


def _elicited(reply: Reply) -> types.ElicitResult:
    return types.ElicitResult(action=reply.action, content=reply.content)
