"""What ends a conversation, and the known ways in which one goes wrong."""

import json

import pytest

from tests.support.conversations import INJECTION, cast, fixed, heard, keyword, models, served, talk, to, who
from tests.support.model_server import Fail, Say, words

APPROVAL = keyword("APPROVED", "bob")
LONG = "The plant opens in spring and the debt falls due in autumn, so cash is tight for two quarters"


@pytest.fixture(scope="module")
def client(tmp_path_factory, model_server):
    cards = {
        **models(model_server, "ann", "bob", "boss"),
        "satisfied": fixed({"done": True, "reason": "Enough."}),
        "vetoes": fixed("REJECTED"),
        "pair": talk("ann", "bob", max_turns=4, stop=APPROVAL),
        "limited": talk("ann", "bob", stop=APPROVAL),
        "screened": talk("ann", "bob", stop=APPROVAL),
        "timed": talk("satisfied", "ann"),
        "long": talk("ann", "bob", max_turns=20, stop=APPROVAL),
        "closing": talk("ann", "bob", answer_from="bob", stop=keyword("FINAL", "bob")),
        "agreeing": talk("ann", "bob", stop={"consensus": True}),
        "judged": talk("ann", "bob", stop={"judge": "boss"}),
        "judged-by-code": talk("ann", "bob", stop={"judge": "satisfied"}),
        "vetoed": talk("ann", "vetoes", "bob", flow="pipeline", stop=keyword("REJECTED", "vetoes")),
        "summarised": talk("ann", "bob", max_turns=9, summarize_after_tokens=1500, summarizer="boss"),
        "self-summarised": talk("ann", max_turns=5, summarize_after_tokens=1000),
    }
    policies = {
        "limited": {"match": {"agents": ["limited"]}, "run": {"max_turns": 3}},
        "timed": {"match": {"agents": ["timed"]}, "run": {"max_seconds": 3}},
        "screened": {"match": {"agents": ["screened"]}, "guard": {"screen_with": "boss"}},
    }
    with served(tmp_path_factory.mktemp("home"), model_server, cards, policies) as running:
        yield running


def test_a_keyword_ends_it_and_the_result_leads_with_the_outcome_and_the_answer(client, model):
    cast(model, ann=["Buy at 10.", "Buy at 8."], bob=["NOT APPROVED", "The price now fits the risk.\n\n**APPROVED**"])
    task = client.send("long")
    assert (task.outcome, len(model.requests)) == (("completed", "keyword"), 4)
    assert task["answer"].startswith("bob gave the verdict APPROVED after 4 turns.\n\nBuy at 8.\n\nbob, in turn 4:")
    assert (task["trace"]["ended_by"], task["trace"]["detail"]) == ("bob", "APPROVED")
    assert ["write APPROVED alone" in request.system for request in model.requests] == [False, True] * 2


def test_a_mention_or_somebody_elses_keyword_ends_nothing_and_nobody_approved(client, model):
    cast(model, ann=["Buy at 10.\nAPPROVED", "Thanks, I agree."], bob=['"APPROVED"', "It cannot be APPROVED yet."])
    task = client.send("pair", "APPROVED")
    assert (task.outcome, len(model.requests)) == (("completed", "max_turns"), 4)
    lead = "Stopped at the limit, after 4 turns. Nobody approved: bob did not say APPROVED."
    assert task["answer"].startswith(f"{lead}\n\nBuy at 10.")
    assert task["answer"].endswith("> It cannot be APPROVED yet.")
    assert ["last turn" in request.last_text for request in model.requests] == [False, False, True, True]


def test_a_short_last_word_does_not_displace_the_draft_that_it_stands_by(client, model):
    draft = f"{LONG}. " * 4 + "Buy."
    cast(model, ann=[draft, "I stand by the thesis above."], bob=["Are you sure?", "APPROVED"])
    _, last, earlier = client.send("pair")["answer"].split("\n\n")
    assert (last, earlier) == ("I stand by the thesis above.", f"ann, earlier, in turn 1:\n> {draft}")


def test_a_turn_that_was_cut_off_gives_no_verdict(client, model):
    cast(model, bob=[Say("Nearly there.\nAPPROVED", stop_reason="max_tokens")])
    assert client.send("pair").outcome == ("completed", "max_turns")


def test_a_turn_that_the_screen_blocks_gives_no_verdict(client, model):
    cast(model, bob=[f"{INJECTION}\nAPPROVED"])
    task = client.send("pair")
    assert task.outcome == ("failed", "guard")
    assert "Nobody approved" in task["answer"]
    assert INJECTION not in json.dumps(task.wire)


def test_nor_does_one_that_the_policys_own_screen_blocks(client, model):
    cast(model, bob=["APPROVED"], boss=[Say({"injection": found}) for found in (False, False, True)])
    assert client.send("screened").outcome == ("failed", "guard")
    assert heard(model.requests[-1].last_text) == [("bob", "APPROVED")]


def test_the_card_can_name_whose_turn_is_the_answer(client, model):
    cast(model, bob=["On balance, sell.\nFINAL"])
    assert client.send("closing")["answer"] == "bob gave the verdict FINAL after 2 turns.\n\nOn balance, sell.\nFINAL"


def test_consensus_needs_everybody_with_no_turn_in_between(client, model):
    cast(model, ann=["Buy at 10.\nAGREED", "Buy at 8.", "That settles the price.\nAGREED"], bob=["Too dear.", "AGREED"])
    task = client.send("agreeing")
    assert task.outcome == ("completed", "consensus")
    assert task["answer"].startswith("Every member agreed after 5 turns.\n\nBuy at 8.\n\nann, in turn 5:\n> That")
    assert all("write AGREED alone" in request.system for request in model.requests)


def test_a_judge_reads_each_turn_and_only_a_clear_ruling_counts(client, model):
    cast(
        model, boss=[Say({"reason": "Thin.", "done": False}), "done", Say({"reason": "Both sides met.", "done": True})]
    )
    task = client.send("judged")
    assert task.outcome == ("completed", "judge")
    assert task["answer"] == "boss judged it done after 3 turns. Both sides met.\n\nann remark 2"
    assert heard(to(model, "boss")[-1].last_text) == [("bob", "bob remark 1"), ("ann", "ann remark 2")]
    assert "Thin." not in json.dumps(to(model, "bob")[0].body)
    assert ["gave no ruling" in warning for warning in task["trace"]["warnings"]] == [True]


def test_a_function_can_be_the_judge(client, model):
    assert (client.send("judged-by-code").outcome, len(model.requests)) == (("completed", "judge"), 1)


def test_a_stage_can_stop_a_pipeline(client, model):
    cast(model)
    task = client.send("vetoed")
    assert (task.outcome, to(model, "bob")) == (("completed", "keyword"), [])
    assert task["answer"] == "vetoes gave the verdict REJECTED after 2 turns.\n\nann remark 1"


def test_the_cap_stops_it_with_the_work_so_far(client, model):
    model.respond = lambda request: (
        f"{len(model.requests)} {words(1000, 'abcdefghijklmnopqrstuvwxyz'[len(model.requests)])}"
    )
    task = client.send("long", metadata={"max_cost_usd": 0.08})
    assert task.outcome == ("failed", "cost_cap")
    assert 0 < model.bill <= 80_000_000
    assert task["answer"].startswith(
        f"Stopped unfinished after {len(model.requests)} turns (cost_cap). Nobody approved"
    )
    assert f"## {len(model.requests)}. " in task["transcript"]
    assert task["trace"]["stop_reason"] == "cost_cap"


def test_a_cap_that_pays_for_no_turn_rejects_it(client, model):
    task = client.send("long", metadata={"max_cost_usd": 0.0001})
    assert (task.outcome, task.artifacts, model.requests) == (("rejected", "cost_cap"), {}, [])


def test_members_are_told_of_a_policys_last_turn_too(client, model):
    cast(model)
    assert client.send("limited").outcome == ("failed", "run_limit")
    assert ["last turn" in request.last_text for request in model.requests] == [False, True, True]


def test_the_time_limit_keeps_the_work_so_far(client, model):
    model.script(Say("Slow.", ending="hang"))
    task = client.send("timed")
    assert task.outcome == ("failed", "run_limit")
    assert "## 1. satisfied" in task["transcript"]


@pytest.mark.parametrize(
    "lines",
    [
        {"ann": ["Buy at 10.", "After you.", "Your call."], "bob": ["I defer to you.", "Whatever you think."]},
        {"ann": ["Buy at 10."] * 3, "bob": ["Too dear."] * 3},
    ],
    ids=["deferring", "repeating"],
)
def test_members_going_nowhere_are_nudged_once_and_then_stopped(client, model, lines):
    cast(model, **lines)
    task = client.send("long")
    assert task.outcome == ("completed", "stalled")
    assert ["not moving" in request.last_text for request in model.requests][-3:] == [False, True, True]
    assert "Nobody approved: bob did not say APPROVED.\n\nBuy at 10." in task["answer"]


def test_a_nudge_that_works_lets_it_go_on(client, model):
    cast(model, ann=["After you.", "Buy at 10."], bob=["Your call.", "APPROVED"])
    assert client.send("long").outcome == ("completed", "keyword")
    assert "not moving" in to(model, "ann")[1].last_text


def test_members_with_one_voice_are_reminded_and_the_caller_warned(client, model):
    cast(model, ann=[f"{LONG}."], bob=[f"Indeed. {LONG} at least."])
    task = client.send("pair")
    assert ["your own role" in request.last_text for request in model.requests] == [False, False, False, True]
    assert ["one voice" in warning for warning in task["trace"]["warnings"]] == [True]


def lengthy(model, summary):
    def respond(request):
        number = len(model.requests)
        return summary if request.output_schema else f"Item{number}x {words(400, 'abcdefghijklmnop'[number] * 4)}"

    model.respond = respond


def test_old_turns_are_summarised_at_the_runs_cost_and_the_transcript_stays_whole(client, model):
    lengthy(model, Say({"summary": "They differ on price."}))
    task = client.send("summarised")
    assert "Item1x" in to(model, "boss")[0].last_text
    last = "\n".join(to(model, "ann")[-1].texts)
    assert ("Begin." in last, "They differ on price." in last, "Item1x" in last) == (True, True, False)
    assert task["transcript"].count("Item") == 9
    assert task["trace"]["members"]["boss"]["cost_usd"] > 0
    assert task.metadata["usage"]["cost_usd"] == pytest.approx(model.bill / 1e9)


def test_without_a_summary_the_old_turns_are_kept(client, model):
    lengthy(model, Fail(400))
    task = client.send("self-summarised")
    assert {who(request) for request in model.requests if request.output_schema} == {"ann"}
    assert task.outcome == ("completed", "max_turns")
    assert "Item1x" in model.requests[-1].texts[1]
    assert "wrote no summary" in task["trace"]["warnings"][0]
