from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.entries import Heard, Summary, Turn
from isthmus.gateway.kinds.conversation.participants import Participants, for_remote
from isthmus.gateway.kinds.model.card import ClaudeCard
from isthmus.gateway.phrases import quotation
from isthmus.gateway.tasks.parts import GATEWAY, Data, Text


def participants(**keys):
    card = ConversationCard.model_construct(members=("a", "b", "c"), **keys)
    made = Participants(card, dict.fromkeys("abcj", ClaudeCard))
    made.apply(Heard((Text("request"),), opening=True))
    return made


def turn(speaker, text, **keys):
    return Turn(speaker, speaker, 1, parts=(Text(text, sender=speaker),), **keys)


def view(participant):
    said = [(message.role, part) for message in participant.history for part in message.parts]
    return [(role, part.text) for role, part in said if part.sender != GATEWAY]


def unread(participant):
    return [part.text for part in participant.pending if part.sender != GATEWAY]


def test_a_seat_has_its_own_turns_as_the_agent_and_its_history_only_grows():
    talk = participants()
    for speaker, text in zip("aba", ("one", "two", "three"), strict=True):
        before = view(talk.by_key["a"])
        talk.apply(turn(speaker, text))
        assert view(talk.by_key["a"])[: len(before)] == before
    assert view(talk.by_key["a"]) == [("user", "request"), ("agent", "one"), ("user", "two"), ("agent", "three")]
    assert unread(talk.by_key["c"]) == ["request", "one", "two", "three"]


def test_a_manager_overhears_all_but_whispers_and_nobody_hears_a_failed_turn():
    talk = participants(manager="j")
    talk.apply(turn("a", "routed", to=("b",)))
    talk.apply(turn("a", "whispered", to=("b",), whispered=True))
    talk.apply(turn("a", "half", failure="cost_cap"))
    assert unread(talk.by_key["b"]) == ["request", "routed", "whispered"]
    assert unread(talk.by_key["c"]) == ["request"]
    assert unread(talk.by_key["manager:j"]) == ["request", "routed"]


def test_a_summary_keeps_the_latest_request_and_exchange():
    talk = participants()
    talk.apply(turn("a", "one"))
    talk.apply(Heard((Text("follow-up"),), opening=True))
    for round in ("first", "second"):
        for text in ("two", "three", "four"):
            talk.apply(turn("a", text))
        talk.apply(Summary("a", (Text(round, sender="a"),)))
        assert view(talk.by_key["a"]) == [("user", "follow-up"), ("user", round), ("agent", "four")]


def test_a_long_request_alone_is_no_reason_to_summarise():
    talk = participants()
    talk.apply(Heard((Text("word " * 1000),), opening=True))
    for _ in range(3):
        talk.apply(turn("a", "short"))
    assert not talk.by_key["a"].outgrown(100)
    for _ in range(2):
        talk.apply(turn("a", "long " * 100))
    assert talk.by_key["a"].outgrown(100)


def test_a_remote_gets_bare_text_only_from_a_lone_sender():
    def senders(*parts, bare):
        return [(part.sender, part.metadata["sender"]) for part in for_remote(parts, "", bare=bare)]

    assert senders(Text("x = 1", sender="a"), bare=True) == [(None, "a")]
    assert senders(Text("go"), bare=False) == [("caller", "caller")]
    assert senders(Text("go"), Data(1, sender="a"), bare=True) == [("caller", "caller"), ("a", "a")]


def test_no_kind_of_line_break_escapes_a_quotation():
    assert quotation("a\rb\u2028c\n\nd\x85e") == "> a\n> b\n> c\n>\n> d\n> e"
