"""What a conversation hands back: its answer, transcript and scratchpad."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.entries import Ending, Heard, Ruling, Turn, Write
from isthmus.gateway.kinds.conversation.similarity import defers
from isthmus.gateway.kinds.conversation.verdicts import AGREED, beside
from isthmus.gateway.phrases import counted, quotation
from isthmus.gateway.tasks.parts import Part, Text, text_of, wording
from isthmus.gateway.tasks.task import writer

Entries = Sequence[Heard | Turn]

_REMARK = 300
"""Characters. A turn this short, after one several times as long, may only be a remark on that one."""
_LONGEST_COURTESY = 2_000


def outcome(card: ConversationCard, entries: Entries, ending: Ending) -> str:
    """One paragraph on how it ended."""
    turns = _turns(entries)
    count = sum(not turn.failure for turn in turns)
    after = f"after {counted(count, 'turn')}"
    lines = {
        "keyword": f"{ending.by} gave the verdict {ending.detail} {after}.",
        "consensus": f"Every member agreed {after}.",
        "judge": f"{ending.by} judged it done {after}. {ending.detail}".strip(),
        "done": f"Finished {after}.",
        "max_turns": f"Stopped at the limit, {after}.",
        "stalled": f"Stalled {after}: the members kept deferring or repeating themselves.",
    }
    sentences = [lines.get(ending.reason, f"Stopped unfinished {after} ({ending.reason}).")]
    if card.stop and ending.reason not in ("keyword", "consensus", "judge"):
        missing = [f"{rule.member} did not say {rule.keyword}" for rule in card.keywords]
        missing += ["the members did not all agree"] * card.seeks_consensus
        missing += [f"{judge} did not judge it done" for judge in card.judges]
        since = " since your last message" * any(isinstance(each, Heard) for each in entries[1:])
        # A pipeline's keyword may as well be a veto, so there its absence is not a lack of approval.
        verdict = "No rule stopped it" if card.flow == "pipeline" and ending.reason == "done" else "Nobody approved"
        sentences.append(f"{verdict}{since}: {'; '.join(missing)}.")
    if card.flow == "panel":
        failed = (turn for turn in turns if turn.failure and turn.participant in card.members)
        sentences += [f"{turn.speaker} failed ({turn.failure}), so its answer is missing." for turn in failed]
    if len(entries) > 1 and isinstance(entries[-1], Heard):
        sentences.append("Your last message came too late for any turn. A follow-up in this context will see it.")
    return " ".join(sentences)


def answer(card: ConversationCard, entries: Entries, lead: str) -> tuple[Part, ...]:
    """`lead`, the last substantive answer, and what the members with a verdict to give last said of it."""
    turns = _turns(entries)
    best = _best(card, turns)
    if best is None:
        return (Text(lead),)
    texts = [lead, text_of(best.parts) or wording(best.parts)]
    if best.note:
        texts.append(f"(This answer is incomplete. {best.note})")
    if fuller := _remarked_on(best, turns):
        texts.append(f"{fuller.speaker}, earlier, in turn {fuller.number}:\n{quotation(wording(fuller.parts))}")
    judging = card.members if card.seeks_consensus else [rule.member for rule in card.keywords]
    later = {turn.participant: turn for turn in turns if turn.number > best.number and not turn.failure}
    texts += [
        f"{turn.speaker}, in turn {turn.number}:\n{quotation(wording(turn.parts))}"
        for turn in later.values()
        if turn.participant in judging and _substantive(turn)
    ]
    others = (msgspec.structs.replace(part, sender=None) for part in best.parts if not isinstance(part, Text))
    return (Text("\n\n".join(filter(None, texts))), *others)


def _turns(entries: Entries) -> list[Turn]:
    return [entry for entry in entries if isinstance(entry, Turn)]


def _best(card: ConversationCard, turns: list[Turn]) -> Turn | None:
    judging = {rule.member for rule in card.keywords} - {card.members[0]}

    def merit(turn: Turn) -> tuple[int, ...]:
        if card.one_pass:
            only_a_verdict = bool(turn.verdicts) and not _substantive(turn)
            return not turn.failure, not only_a_verdict, turn.participant == card.answer_from, turn.number
        wanted = turn.participant == card.answer_from if card.answer_from else turn.participant not in judging
        return _substantive(turn), not turn.failure, wanted, not turn.whispered, not _assents(turn), turn.number

    return max((turn for turn in turns if turn.parts), key=merit, default=None)


def _remarked_on(best: Turn, turns: list[Turn]) -> Turn | None:
    """The draft that "I stand by the above" refers to, without which the result would say nothing."""
    if (length := len(wording(best.parts))) > _REMARK:
        return None
    own = (turn for turn in reversed(turns) if turn.participant == best.participant and turn.number < best.number)
    return next((turn for turn in own if len(wording(turn.parts)) > max(_REMARK, 4 * length)), None)


def _assents(turn: Turn) -> bool:
    """Agreeing accepts the answer as it stands, so the answer is in another turn."""
    return AGREED in turn.verdicts


def _substantive(turn: Turn) -> bool:
    """Whether it says more than a verdict and some courtesy."""
    if len(text := wording(turn.parts)) > _LONGEST_COURTESY:
        return True
    lines = text.splitlines()
    for keyword in turn.verdicts:
        lines = [beside(line, keyword) for line in lines]
    return not defers("\n".join(lines))


def transcript(entries: Entries, rulings: Sequence[Ruling], lead: str) -> str:
    """Only the gateway's own lines start without `>`."""
    sections = []
    for entry in entries:
        if isinstance(entry, Heard):
            sections += [f"## {writer(entry.by)}", quotation(wording(entry.parts))]
        else:
            sections += _turn_text(entry, [ruling for ruling in rulings if ruling.turn == entry.number])
    return "\n\n".join(filter(None, [*sections, "## Outcome", quotation(lead)])) + "\n"


def _turn_text(turn: Turn, rulings: Sequence[Ruling]) -> Iterator[str]:
    yield f"## {turn.number}. {turn.speaker}" + (f" (to {', '.join(turn.to or ['nobody'])})" if turn.whispered else "")
    for part in turn.asked:
        answered = f"{part.by} answered for the caller:" if part.by else "The caller answered:"
        yield from ("Asked the caller:" if part.sender else answered, quotation(wording([part])))
    for ruling in rulings:
        yield f"{ruling.approver} {'approved' if ruling.approved else 'refused'} a call:"
        yield quotation(f"{ruling.tool}: {ruling.reason}")
    if turn.parts and (turn.asked or rulings):
        yield "Said:"
    yield quotation(wording(turn.parts))
    for post in turn.posts:
        yield from (f"Published on {post.topic}:", quotation(wording(post.parts)) if post.parts != turn.parts else "")
    if turn.note:
        yield from (f"Failed ({turn.failure}):" if turn.failure else "Cut short:", quotation(turn.note))


def scratchpad(sections: Iterable[Write]) -> str:
    return "\n\n".join(f"## {each.by}: {each.title}\n\n{quotation(each.text)}" for each in sections)
