"""One turn as an adapter sees it: what came in, how to report on the way, and the two ways to end."""

import inspect
import json
import sys
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from typing import Any, Protocol

from .channel import Channel, Message
from .content import File, as_json, plain, read_part
from .failures import Failure, describe
from .questions import Answer, Question


@dataclass(frozen=True)
class Done:
    """The agent has answered. `saved` is its state in JSON's types. With no text, the data's JSON is the text."""

    saved: Any
    text: str = ""
    data: Any = None


@dataclass(frozen=True)
class Paused:
    """The agent waits. The questions are put one at a time, and it is run again once all have an answer."""

    saved: Any
    questions: list[Question]


class Adapter(Protocol):
    """Runs the agents of one framework. Each module's `Adapter` is made once, from the user's object."""

    description: str | None

    async def run(self, turn: "Turn") -> Done | Paused: ...


class Turn:
    """A `turn` message. It starts the agent on `content`, resumes it with `answers`, or is to `recover` it."""

    def __init__(self, channel: Channel, framework: str, message: Message) -> None:
        self.message = message
        self.context_id: str = message["context_id"]
        self.caller: str = message["caller"]
        self.recover = bool(message.get("recover"))
        self.content = [item for item in map(read_part, message.get("parts") or []) if item]
        self.history: list[Message] = [said for said in message.get("history") or [] if said["text"]]
        self.answers: list[Answer] = []
        self._channel = channel
        self._framework = framework
        self._resumes = self.recover or message.get("answer") is not None
        self._state = self._read_state()
        self._messages: dict[Hashable, int] = {}
        self._open = True

    async def restore(self, load: Callable[[Any], Any]) -> Any:
        """What `load`, which may be async, makes of the saved state. None means: start from `history`."""
        if self._state is None:
            return None
        try:
            loaded = load(self._state["saved"])
            return await loaded if inspect.isawaitable(loaded) else loaded
        except Exception as error:
            self._give_up_state(describe(error))
            return None

    def say(self, delta: str, message: Hashable) -> None:
        """Streams text. Of several model messages that are written at once, only the newest is shown."""
        if not delta:
            return
        new = message not in self._messages
        if self._messages.setdefault(message, len(self._messages)) == len(self._messages) - 1:
            self.send({"type": "text", "text": delta, "new": new})

    def calling(self, tool: str) -> None:
        self.send({"type": "progress", "text": f"Calling {tool}"})

    def give(self, file: File) -> None:
        self.send({"type": "file", "name": file.filename, "media_type": file.media_type, "content": file.encoded})

    def checkpoint(self, saved: Any) -> Future[Message]:
        return self.request({"type": "checkpoint", "state": self._write_state(saved)})

    def send(self, message: Message) -> None:
        if self._open:
            self._channel.send(message)

    def request(self, message: Message) -> Future[Message]:
        """The gateway's reply, for `asyncio.wrap_future` or for a thread to wait on."""
        if not self._open:
            raise Failure("The turn has ended.")
        return self._channel.request(message)

    async def play(self, adapter: Adapter) -> Message:
        """Returns the turn's last message. What the agent leaves running can send nothing after that."""
        try:
            return await self._play(adapter)
        finally:
            self._open = False

    async def _play(self, adapter: Adapter) -> Message:
        if self._state is not None and self._state["questions"]:
            asked, *others = [Question(**question) for question in self._state["questions"]]
            self.answers = [*(Answer(**answer) for answer in self._state["answers"]), self._answer_to(asked)]
            if others:
                return self._ask(Paused(self._state["saved"], others), self.answers)
        outcome = await adapter.run(self)
        if isinstance(outcome, Paused):
            return self._ask(outcome, [])
        data = plain(outcome.data)
        text = outcome.text or ("" if data is None else as_json(data))
        return {"type": "done", "text": text, "data": data, "state": self._write_state(outcome.saved)}

    def _answer_to(self, question: Question) -> Answer:
        given = self.message["answer"]
        return Answer(
            question.key, given.get("text") or "", given.get("data"), given.get("approved") is True, question.text
        )

    def _ask(self, paused: Paused, answers: list[Answer]) -> Message:
        first = paused.questions[0]
        state = self._write_state(paused.saved, paused.questions, answers)
        return {"type": "question", "text": first.text, "data": first.data, "state": state}

    def _write_state(
        self, saved: Any, questions: list[Question] | None = None, answers: list[Answer] | None = None
    ) -> str:
        state = {
            "framework": self._framework,
            "saved": saved,
            "questions": [asdict(question) for question in questions or []],
            "answers": [asdict(answer) for answer in answers or []],
        }
        return json.dumps(state, ensure_ascii=False, separators=(",", ":"), default=plain)

    def _read_state(self) -> Message | None:
        if self.message.get("state") is None and not self._resumes:
            return None
        try:
            state: Message = json.loads(self.message["state"])
            if state["framework"] != self._framework:
                raise Failure(f"it is from {state['framework']}, and the agent is now of {self._framework}")
            if bool(state["questions"]) != (self.message.get("answer") is not None):
                raise Failure("an answer and an open question must come together")
        except (Failure, ValueError, TypeError, KeyError) as error:
            self._give_up_state(describe(error))
            return None
        return state

    def _give_up_state(self, cause: str) -> None:
        if self._resumes:
            print(f"The saved state no longer loads: {cause}", file=sys.stderr)
            raise Failure("The agent cannot carry on, because its saved state no longer loads.")
        print(f"Starting from the history, because the saved state no longer loads: {cause}", file=sys.stderr)
