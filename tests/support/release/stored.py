"""Opening a home that a release wrote, as it was a minute after its gateway was killed."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.support.homes import Server, isthmus
from tests.support.oauth import bearer
from tests.support.release.dumps import SECRET_KEY, load, readdressed, replaced
from tests.support.release.surroundings import Surroundings
from tests.support.replicas import Client

FOLDER = Path(__file__).parents[2] / "stored_homes"
RELEASES = sorted(path.parent.name for path in FOLDER.glob("*/sqlite.sql"))
STORES = ("sqlite", "postgres")
LATER = 60
"""Seconds. Every lease has run out by then, and nothing else has."""


class Home:
    def __init__(self, path, around, contents):
        self.path, self.around, self.contents = path, around, contents
        self.server = Server(path, env=around.env)
        (path / ".isthmus").mkdir()
        (path / ".isthmus" / "secret.key").write_text(SECRET_KEY)

    def command(self, *arguments):
        done = isthmus(self.path, *arguments, env=self.around.env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def report(self, *arguments):
        return json.loads(self.command(*arguments, "--json"))

    def client(self, caller):
        return Client(self.server.url, bearer(self.contents["tokens"][caller]))

    def task(self, name):
        """Its caller's client, its agent, and the task as it was shown before the kill."""
        stored = self.contents["tasks"][name]
        return self.client(stored["caller"]), stored["agent"], stored["shown"]


@contextmanager
def opened(release, folder, url):
    """On the empty PostgreSQL database at `url`, or without one on SQLite. Its server has not been started."""
    stem = FOLDER / release / ("postgres" if url else "sqlite")
    contents = json.loads(stem.with_suffix(".json").read_text(encoding="utf-8"))
    with Surroundings(folder, url, contents["killed_at"] + LATER) as around:
        home = Home(shutil.copytree(FOLDER / release / "home", folder / "home"), around, contents)
        for card in home.path.glob("cards/*.yaml"):
            card.write_text(replaced(card.read_text(encoding="utf-8"), around.addresses), encoding="utf-8")
        load(home.path, url, readdressed(stem.with_suffix(".sql").read_text(encoding="utf-8"), around.addresses))
        yield home
