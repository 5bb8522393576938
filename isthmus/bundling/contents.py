"""Every file of a bundle, its manifest included."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from isthmus.bundling.archive import Files, digest, under
from isthmus.bundling.launcher.start import ANSWER_PREFIX
from isthmus.bundling.packages import PACKAGE, project_file, python_versions, source_files
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.version import VERSION

if TYPE_CHECKING:
    from isthmus.bundling.home import PackedHome

_PATIENCE_SECONDS = 30
"""How long a first start keeps the client waiting for the real handshake. Clients give up after 60."""
_MAIN = b"""import sys
from pathlib import Path

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    bundle = Path(__file__).resolve().parent
    sys.path.insert(0, str(bundle))
    from launcher.start import main

    main(bundle)
"""


@dataclass(frozen=True)
class Label:
    """What a bundle is called. One with the same title is an update of it, and takes over its state."""

    title: str
    version: str | None = None

    @property
    def name(self) -> str:
        """For the manifest and for a folder on any system. Titles that differ by more than case never share one."""
        title = self.title.casefold()
        slug = "-".join(re.findall("[a-z0-9]+", title))[:32].strip("-")
        return "-".join(filter(None, ("isthmus", slug, "" if slug == title else short_hash(ascii(title), 6))))


def title_of(stem: str) -> str:
    """A file's name without a version or a date at its end, so that `team-1.2` updates `team-1.1`."""
    return re.sub(r"(?<=.)[-_ ](v\d+(\.\d+)*|\d+(\.\d+)+|\d{4}-\d\d-\d\d)$", "", stem, flags=re.IGNORECASE)


def home_bundle(label: Label, packed: PackedHome) -> Files:
    from isthmus.adapters.mcp.server.tools import INSTRUCTIONS

    runtime = under("packages/isthmus", source_files(PACKAGE))
    runtime["pyproject.toml"] = project_file(packed.extras, packed.distributions)
    config = {
        "name": label.name,
        "home_digest": digest(packed.files),
        "runtime_digest": digest(runtime),
        "patience_seconds": _PATIENCE_SECONDS,
        "greeting": {
            "serverInfo": {"name": "isthmus", "title": "Isthmus", "version": VERSION},
            "capabilities": {"tools": {"listChanged": True}, "resources": {}},
            "instructions": INSTRUCTIONS,
        },
    }
    files = runtime | under("home", packed.files) | under("launcher", source_files(PACKAGE / "bundling" / "launcher"))
    files |= {"main.py": _MAIN, "bundle.json": _json(config)}
    return _with_manifest(label, files, _home_manifest(packed))


def relay_bundle(label: Label, url: str) -> Files:
    files = source_files(PACKAGE / "bundling" / "relay") | {"bundle.json": _json({"url": url})}
    host = urlsplit(url).netloc
    token = {
        "type": "string",
        "title": "Access token",
        "description": f"Your own token for {host}. Ask whoever gave you this extension for one.",
        "sensitive": True,
        "required": True,
    }
    command = {"command": "node", "args": ["${__dirname}/main.cjs"], "env": {"ISTHMUS_TOKEN": "${user_config.token}"}}
    manifest = {
        "manifest_version": "0.3",
        "description": f"The agents at {host}.",
        "server": {"type": "node", "entry_point": "main.cjs", "mcp_config": command},
        "compatibility": {"runtimes": {"node": ">=18.0.0"}},
        "user_config": {"token": token},
    }
    return _with_manifest(label, files, manifest)


def _home_manifest(packed: PackedHome) -> dict[str, Any]:
    """It names no `runtimes.python`, for which the application would want a Python that is installed already."""
    cards = [card for _, card in sorted(packed.cards.items()) if card.visibility != "internal"]
    command = {
        "command": "uv",
        # Without `--no-project`, uv would install into the bundle's folder before anything could answer the client.
        "args": ["run", "--no-project", "--python", python_versions(), "--directory", "${__dirname}", "main.py"],
        "env": {ANSWER_PREFIX + each.variable: f"${{user_config.{each.variable}}}" for each in packed.questions},
    }
    fields = {
        each.variable: {
            "type": "string",
            "title": each.title,
            "description": each.description,
            "sensitive": each.sensitive,
            "required": each.required,
        }
        for each in packed.questions
    }
    names = ", ".join(card.name for card in cards[:8]) + (" and more" if cards[8:] else "")
    return {
        "manifest_version": "0.4",
        "description": f"Agents that run on this computer, within cost limits: {names}.",
        "server": {"type": "uv", "entry_point": "main.py", "mcp_config": command},
        "tools": [{"name": card.name, "description": card.description} for card in cards if not card.has_tools],
        "user_config": fields,
    }


def _with_manifest(label: Label, files: Files, particulars: dict[str, Any]) -> Files:
    manifest = {
        "name": label.name,
        "display_name": label.title,
        "version": label.version or f"{VERSION}+{digest(files)}",
        # The application tells extensions apart by name and author, so this must not change between versions.
        "author": {"name": "Isthmus"},
        "tools_generated": True,
        **particulars,
    }
    return files | {"manifest.json": _json(manifest)}


def _json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"
