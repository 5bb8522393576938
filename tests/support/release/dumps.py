"""A home's database as SQL text, on either store."""

import asyncio
import hmac
import re
import subprocess
from contextlib import closing

import apsw
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.support.postgres import shared_server
from tests.support.stored_home import sqlite_script

SECRET_KEY = "the-dummy-secret-key-of-the-stored-homes"
_NONCE = 12


def dump(home, url):
    return _dump_postgres(url) if url else _dump_sqlite(home)


def load(home, url, script):
    if url:
        asyncio.run(_load_postgres(url, script))
    else:
        with closing(apsw.Connection(str(home / ".isthmus" / "isthmus.db"))) as connection:
            connection.execute(script)


def replaced(text, changes):
    for old, new in changes.items():
        text = text.replace(old, new)
    return text


def readdressed(script, changes):
    """The dump with its addresses changed: in cards, in steps, and inside the sealed body of each webhook.

    A stored card keeps the digest that its tasks find it by. The audit trail has no addresses, so its chain is intact.
    """
    cipher = AESGCM(hmac.digest(SECRET_KEY.encode(), b"webhook", "sha256"))

    def reseal(found):
        nonce, sealed = (body := bytes.fromhex(found[2]))[:_NONCE], body[_NONCE:]
        plain = replaced(cipher.decrypt(nonce, sealed, None).decode(), changes)
        return found[1] + (nonce + cipher.encrypt(nonce, plain.encode(), None)).hex()

    script, count = re.subn(r"(?m)^(INSERT INTO (?:public\.)?webhooks .*?(?:X'|'\\x))([0-9a-fA-F]+)", reseal, script)
    assert count
    return replaced(script, changes)


def _text(content):
    """As an SQL string, so that it can be read and searched. None if it is not text."""
    try:
        return "'" + content.decode().replace("'", "''") + "'"
    except UnicodeDecodeError:
        return None


def _dump_sqlite(home):
    def literal(value):
        text = isinstance(value, bytes) and _text(value)
        return f"CAST({text} AS BLOB)" if text else apsw.format_sql_value(value)

    return sqlite_script(home, literal)


def _dump_postgres(url):
    def literal(found):
        text = _text(bytes.fromhex(found[1]))
        return f"convert_to({text}, 'UTF8')" if text else found[0]

    command = [shared_server().programs / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    lines = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout.split("\n")
    # Session settings and psql's own commands differ from one version of PostgreSQL to the next.
    kept = [line for line in lines if line and not line.startswith(("--", "\\", "SET ", "SELECT pg_catalog.set_c"))]
    # One with a cast is in an index's definition, where no such function may stand.
    return re.sub(r"'\\x([0-9a-f]*)'(?!::)", literal, "\n".join(kept) + "\n")


async def _load_postgres(url, script):
    import asyncpg

    connection = await asyncpg.connect(url, timeout=30)
    try:
        await connection.execute(script)
    finally:
        await connection.close()
