"""The tools that a conversation gives its models: the scratchpad, publishing and whispering."""

from __future__ import annotations

from collections.abc import Sequence

from isthmus.gateway.errors import Invalid
from isthmus.gateway.jobs.job import Job, Tool
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.entries import Effect, Post, Whisper, Write
from isthmus.gateway.kinds.conversation.participants import Participant, Participants, note, written
from isthmus.gateway.tasks.parts import Part, Text

MOST_SECTIONS = 50
MOST_EFFECTS = 100


def _arguments(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


class TurnTools:
    """The tools for one turn. What they do is stored at once, and reaches others only when the turn has ended well."""

    def __init__(
        self, job: Job, card: ConversationCard, participants: Participants, participant: Participant, number: int
    ) -> None:
        self._job = job
        self._card = card
        self._participants = participants
        self._participant = participant
        self._prefix = f"effect:{number}:"
        self.effects: list[Effect] = []
        while effect := job.steps.recall(f"{self._prefix}{len(self.effects)}", Effect):
            self.effects.append(effect)

    @property
    def offered(self) -> list[Tool]:
        card, tools = self._card, []
        if card.scratchpad:
            title = {"type": "string", "minLength": 1, "maxLength": 80}
            text = {"type": "string", "maxLength": 20_000, "description": "Empty to remove the section."}
            reads = "Reads the scratchpad, which all members share and which is returned with the result."
            writes = "Writes a section of the shared scratchpad, in place of any with the same title."
            tools.append(Tool("task_scratchpad_read", reads, _arguments(), self._read))
            tools.append(Tool("task_scratchpad_write", writes, _arguments(title=title, text=text), self._write))
        if card.subscribe:
            topics = "; ".join(f"{topic} ({', '.join(card.subscribers(topic))})" for topic in card.topics)
            shape = _arguments(
                topic={"type": "string", "enum": card.topics}, message={"type": "string", "minLength": 1}
            )
            publishes = f"Sends a message to the members on a topic, who act on it after your turn. Topics: {topics}."
            tools.append(Tool("task_publish", publishes, shape, self._publish))
        if card.whisper and (others := [member for member in card.members if member != self._participant.agent]):
            to = {"type": "array", "minItems": 1, "items": {"type": "string", "enum": others}}
            whispers = "Makes your reply in this turn heard only by the members that you name, and by the caller."
            tools.append(Tool("task_whisper", whispers, _arguments(to=to), self._whisper))
        return tools

    def _keep(self, effect: Effect, receipt: str) -> Sequence[Part]:
        if len(self.effects) >= MOST_EFFECTS:
            raise Invalid(f"A turn may do this at most {MOST_EFFECTS} times.")
        self._job.steps.record(f"{self._prefix}{len(self.effects)}", effect)
        self.effects.append(effect)
        return [note(receipt)]

    @property
    def _scratchpad(self) -> dict[str, Write]:
        return written(self._participants.scratchpad, (effect for effect in self.effects if isinstance(effect, Write)))

    async def _read(self, job: Job, key: str, arguments: Json) -> Sequence[Part]:
        sections = [Text(f"{each.title}\n{each.text}", sender=each.by) for each in self._scratchpad.values()]
        return sections or [note("The scratchpad is empty.")]

    async def _write(self, job: Job, key: str, arguments: Json) -> Sequence[Part]:
        write = Write(arguments["title"], arguments["text"], self._participant.agent)
        if not write.title.isprintable():
            raise Invalid("A title must be one line of printable characters.")
        if len(written(self._scratchpad, [write])) > MOST_SECTIONS:
            raise Invalid(f"The scratchpad has {MOST_SECTIONS} sections already. Replace or remove one.")
        return self._keep(write, "Written." if write.text else "Removed.")

    async def _publish(self, job: Job, key: str, arguments: Json) -> Sequence[Part]:
        post = Post(arguments["topic"], (Text(arguments["message"], sender=self._participant.agent),))
        return self._keep(post, "Published.")

    async def _whisper(self, job: Job, key: str, arguments: Json) -> Sequence[Part]:
        return self._keep(
            Whisper(tuple(dict.fromkeys(arguments["to"]))), "Only they will hear it. Now give your reply."
        )


def asked_for(card: ConversationCard, data: Json, parts: tuple[Part, ...]) -> list[Effect]:
    """A member that is no model has no tools, and says `topic` or `to` in the data of its answer instead."""
    if not isinstance(data, dict):
        return []
    if data.get("topic") in card.topics:
        return [Post(data["topic"], parts)]
    if card.whisper and "to" in data:
        named = data["to"] if isinstance(data["to"], list) else [data["to"]]
        return [Whisper(tuple(member for member in card.members if member in named))]
    return []
