from isthmus.gateway.agents.card import load_card
from isthmus.wiring.kinds import card_classes
from tests.support.home_files import PYTHON, TALK, loaded


def test_a_stored_card_comes_back_whole(tmp_path):
    text = TALK + "members: [helper, files.read]\nflow: selector\nmanager: boss\nstop: [{judge: boss}]\n"
    boss = PYTHON + "options: {big: 12345678901234567890, none: null}\nprice_per_call_usd: 0.10"
    catalog = loaded(tmp_path, {"cards/talk.yml": text, "cards/boss.yaml": boss})
    for card in catalog.cards.values():
        stored = load_card(card.stored(), tmp_path, card_classes())
        assert (stored, stored.digest) == (card, card.digest)
    talk = load_card(catalog.cards["talk"].stored(), tmp_path / "moved", card_classes())
    assert (talk.name, talk.file, talk.directory) == ("talk", "cards/talk.yml", tmp_path / "moved/cards")
    assert talk.callees == ("helper", "files.read", "boss")


def test_the_digest_follows_what_a_card_says_and_not_its_layout(tmp_path):
    def digest(text):
        return loaded(tmp_path, {"cards/x.yaml": text}).cards["x"].digest

    assert digest(PYTHON) == digest(f"# A comment\n{PYTHON}") != digest(PYTHON + "owner: desk")


def test_only_an_mcp_card_has_tools(tmp_path):
    catalog = loaded(tmp_path, {})
    assert catalog.card("files.read.all") is catalog.card("files") is catalog.cards["files"]
    assert [catalog.card(agent) for agent in ("helper.read", "files.", "nobody", "")] == [None] * 4
