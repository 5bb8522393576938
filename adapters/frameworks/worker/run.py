"""`isthmus.Run` for a function in a worker. Each method is a request to the gateway, whose own `Run` carries it out."""

import asyncio
import hashlib
import inspect
import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from decimal import Decimal
from typing import Any

from .channel import Channel, Message
from .parts import (
    CallFailed,
    Data,
    File,
    Models,
    Reply,
    Result,
    Stopped,
    json_copy,
    read_parts,
    read_result,
    written_parts,
)

_step: ContextVar[tuple[str, object] | None] = ContextVar("step", default=None)
"""The key of the step that is running, and its asyncio task."""


class Run:
    """One task. After a pause or a crash the function starts again from the top, as it does inside the gateway."""

    def __init__(self, channel: Channel, call: Message) -> None:
        message = Reply("user", read_parts(call["parts"]))
        self.text, self.data, self.files, self.parts = message.text, message.data, message.files, message.parts
        self.message_id: str = call["message_id"]
        self.options: dict[str, Any] = call["options"]
        self.caller: str = call["caller"]
        self.task_id: str = call["task_id"]
        self.context_id: str = call["context_id"]
        self.models = Models(**call["models"])
        self._channel: Channel | None = channel
        self._counts: Counter[str] = Counter()
        self._main = asyncio.current_task()

    async def history(self) -> list[Reply]:
        return [Reply(said["role"], read_parts(said["parts"])) for said in await self._value("history")]

    async def read(self, file: File) -> Any:
        if file.content is not None:
            return file
        return read_parts([await self._value("read", file=written_parts(file)[0])])[0]

    async def progress(self, text: str) -> None:
        await self._value("progress", text=str(text))

    async def emit(self, content: Any, *, name: str | None = None, append: bool = False, last: bool = True) -> None:
        parts, how = written_parts(content), {"name": name, "append": bool(append), "last": bool(last)}
        await self._value("emit", self._key(f"emit:{name or ''}", parts), parts=parts, how=how)

    async def ask(self, question: Any) -> Reply:
        parts = written_parts(question)
        answer = await self._value("ask", self._key("ask", parts), parts=parts)
        return Reply(answer["role"], read_parts(answer["parts"]))

    async def call(
        self,
        agent: str,
        message: Any = None,
        *,
        data: Any = None,
        files: Sequence[File] = (),
        context_id: str | None = None,
    ) -> Result:
        parts = written_parts(message) + written_parts([*([] if data is None else [Data(data)]), *files])
        key = self._key(f"call:{agent}", parts)
        return read_result(await self._value("call", key, agent=agent, parts=parts, context_id=context_id))

    async def charge(self, usd: float | Decimal, label: str = "") -> None:
        amount = json_copy(float(usd) if isinstance(usd, Decimal) else usd, "The amount")
        await self._value("charge", self._key("charge", (amount, label)), usd=amount, label=str(label))

    async def step(self, name: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        key = self._key(f"step:{name}", (arguments, keywords))
        token = None
        try:
            if "work" not in (reply := await self._request("step", key)):
                return reply["value"]
            token = _step.set((key, asyncio.current_task()))
            if inspect.iscoroutinefunction(function):
                value = await function(*arguments, **keywords)
            elif inspect.isawaitable(value := await asyncio.to_thread(function, *arguments, **keywords)):
                value = await value
            value = json_copy(value, f'The result of the step "{name}"')
        except BaseException:
            if self._channel:
                self._channel.send({"type": "step_result", "key": key, "id": 0})
            raise
        finally:
            if token:
                _step.reset(token)
        return await self._value("step_result", key, value=value)

    def close(self) -> None:
        """What the function has left running can ask for nothing more."""
        self._channel = None

    async def _value(self, kind: str, key: str = "", **fields: Any) -> Any:
        return (await self._request(kind, key, **fields))["value"]

    async def _request(self, kind: str, key: str, **fields: Any) -> Message:
        if self._channel is None:
            raise asyncio.CancelledError
        step = _step.get()
        request = {"type": kind, "key": key, "within": step and step[0], **fields}
        reply = await asyncio.wrap_future(self._channel.request(request))
        if "refusal" not in reply:
            return reply
        error = Stopped(reply["message"])
        if call := reply["call"]:
            error = CallFailed(reply["message"])
            error.stop_reason, error.result = call["stop_reason"], read_result(call["result"])
        error.refusal = reply["refusal"]
        raise error

    def _key(self, name: str, content: object) -> str:
        """By its place in the function. In a parallel branch, where order means nothing, by its content."""
        step = _step.get()
        stem, main = (f"{step[0]}/{name}", step[1]) if step else (name, self._main)
        if asyncio.current_task() is not main:
            encoded = json.dumps(content, default=_key_content, skipkeys=True).encode()
            stem += ":" + hashlib.sha256(encoded).hexdigest()[:16]
        self._counts[stem] += 1
        return f"{stem}#{self._counts[stem]}"


def _key_content(value: Any) -> Any:
    try:
        return json_copy(value, "")
    except Stopped:
        return type(value).__name__
