"""What the gateway tells the cards in a conversation, and the shapes in which some must answer."""

from collections.abc import Mapping

from isthmus.gateway.json import Json
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.participants import Participant
from isthmus.gateway.kinds.conversation.verdicts import AGREED, APPROVED
from isthmus.gateway.models.summaries import WHAT_TO_KEEP

GO_ON = "Nobody has spoken since your last turn. Go on."
NUDGE = (
    "The conversation is not moving: the latest turns only defer or repeat. Add something new or come to a decision "
    "now. Otherwise it will be stopped."
)
REMINDER = "Your last turn was nearly the same as another member's. Keep to your own role, and say what only you can."
SUMMARISE = (
    "Do not take part in the conversation that you are shown. Summarise it for {agent}, who will go on from your "
    "summary alone. " + WHAT_TO_KEEP + ' Answer as JSON: {{"summary": "..."}}.'
)
GATE = (
    "You are asked to rule on one tool call, which follows with its exact arguments. It runs only if you approve, and "
    "your approval covers no other call. Judge the call itself, not what was said about it. If in doubt, refuse. "
    f'Answer as JSON: {{"reason": "...", "approved": true or false}}. Failing that, a last line of {APPROVED} approves.'
)

_FLOWS = {
    "round_robin": "Members speak in turn.",
    "selector": "A manager chooses who speaks next.",
    "panel": "Each member answers alone, unseen by the others, and the answers are then merged.",
    "pipeline": "Each member in order works on the output of the one before. Your reply is your output.",
    "events": "Members act on what is published on their topics, until nothing is left. Your reply is published on "
    "the topic that has your name.",
}


def _shape(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


SUMMARY = _shape(summary={"type": "string"})
RULING = _shape(reason={"type": "string"}, approved={"type": "boolean"})


def answer_shape(card: ConversationCard, participant: Participant) -> Json:
    if participant.role == "manager":
        return _shape(next={"type": "string", "enum": list(card.members)})
    return _shape(reason={"type": "string"}, done={"type": "boolean"}) if participant.role == "judge" else None


def keywords(card: ConversationCard, participant: Participant) -> list[str]:
    """Those that count from this participant."""
    if participant.role != "member":
        return []
    own = [rule.keyword for rule in card.keywords if rule.member == participant.agent]
    return [*own, AGREED] if card.seeks_consensus else own


def duties(card: ConversationCard, participant: Participant) -> str:
    """What a participant must know to do its part. A remote agent is told this much too."""
    if participant.role == "manager":
        return (
            f"Choose who speaks next, out of {', '.join(card.members)}: whoever can best move the caller's request "
            'forward. Do not take part yourself. Answer as JSON: {"next": "NAME"}.'
        )
    if participant.role == "judge":
        return (
            "Say whether the members have now fully met the caller's request. Do not take part yourself. Answer as "
            'JSON: {"reason": "one sentence", "done": true or false}.'
        )
    if participant.role == "aggregator":
        return "Merge the members' answers into one answer for the caller. Keep their disagreements visible."
    rules = [
        f"To end the conversation with the verdict {rule.keyword}, write {rule.keyword} alone as the first or last "
        "line of your turn. Anywhere else, quoted or with a condition, it does not count."
        for rule in card.keywords
        if rule.member == participant.agent
    ]
    if card.seeks_consensus:
        rules.append(
            f"When you accept the answer as it stands, write {AGREED} alone as the first or last line of your turn. "
            "The conversation ends once every member has done so, with no other turn in between."
        )
    return "\n".join(rules)


def instructions(card: ConversationCard, participant: Participant, descriptions: Mapping[str, str]) -> str:
    """Added to a model's system prompt, and the same for every turn."""
    article = "a" if participant.role == "member" else "the"
    lines = [
        f'You are "{participant.agent}", {article} {participant.role} in a conversation that serves '
        f"the caller's request. {_FLOWS[card.flow]} Speak only for yourself, with no name in front. The members:",
        *(f"- {member}: {descriptions[member]}" for member in card.members),
        *(
            f'A call to "{gate.tool}" runs only if "{gate.approver}" approves it. The gateway asks when it is made.'
            for gate in card.gates
        ),
        duties(card, participant),
    ]
    return "\n".join(filter(None, lines))


def ending_soon(left: int) -> str:
    """`left` turns may follow the one that is being asked for."""
    if not left:
        return "This is the last turn of the conversation. Give your final position."
    more = "1 more turn follows" if left == 1 else f"{left} more turns follow"
    return f"This may be your last turn: at most {more}. Make it complete."
