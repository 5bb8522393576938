import pytest
from pydantic import BaseModel

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.agents.secrets import held_secrets
from isthmus.kinds import Card, Variable


@pytest.mark.parametrize(
    ("name", "value", "held"),
    [
        ("PGPASSWORD", "horse-staple", ("horse-staple",)),
        ("PGPASSWORD", "postgres", ()),
        ("ISTHMUS_DATABASE", "postgresql://me:horse%2F&staple@db:5432/isthmus", ("horse/&staple",)),
        ("ISTHMUS_DATABASE", "postgresql://db/isthmus?password=horse-staple&sslmode=require", ("horse-staple",)),
        ("ISTHMUS_DATABASE", "postgresql://db:5432/isthmus?user=me@example", ()),
        ("ISTHMUS_DATABASE", "/var/lib/isthmus.db", ()),
    ],
)
def test_the_databases_password_is_held(monkeypatch, name, value, held):
    monkeypatch.delenv("PGPASSWORD", raising=False)
    monkeypatch.setenv(name, value)
    assert held_secrets(Catalog({})) == held


def test_a_variable_is_found_however_a_kind_nests_it():
    class Login(BaseModel):
        password: Variable

    class Nested(Card):
        login: Login
        keys: frozenset[Variable]

    card = Nested(name="a", description="b", login={"password": "ONE"}, keys={"TWO"})
    assert card.secret_variables() == {"ONE", "TWO"}


@pytest.mark.parametrize(
    ("value", "within"),
    [
        ("Token 0123456789abcdef", {"0123456789abcdef"}),
        ('session=0123456789; theme=dark; csrf="abcdefghij"', {"0123456789", "abcdefghij"}),
        ("MDEyMzQ1Njc4OQ==", set()),
    ],
)
def test_the_secret_within_a_headers_value_is_held_too(monkeypatch, value, within):
    before = set(held_secrets(Catalog({})))
    monkeypatch.setenv("ISTHMUS_TOKEN", value)
    assert set(held_secrets(Catalog({}))) - before == {value, *within}
