import pytest

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.agents.secrets import held_secrets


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
