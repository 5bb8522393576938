"""What `serve` says when it starts."""

import json
import os
import shlex
import sys

from isthmus.adapters.http.origins import exposure_warning
from isthmus.gateway.gateway import Gateway
from isthmus.wiring.store import VARIABLE


def local_url(address: tuple[str, int]) -> str:
    host, port = address
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def banner(gateway: Gateway, address: tuple[str, int], token: str | None, *, has_admin: bool) -> str:
    """`token` is the admin token, if it has just been made."""
    home = shlex.quote(str(gateway.home.path))
    local = local_url(address)
    url = gateway.settings.public_url or local
    cards = [card for card in gateway.catalog.cards.values() if card.visibility != "internal"]
    lacks = {card.name: gateway.kinds.missing(card) for card in cards}
    lines = [f"Isthmus is serving {gateway.home.path} on {local}", ""]
    lines += [f"  MCP      {url}/mcp", f"  Console  {url}/console"]
    lines += [f"  A2A      {url}/a2a/{card.name}/" for card in cards]
    # Cards that lack the same variable end in the same advice, and one such line is enough.
    advice = {lack.partition(". ")[2]: lack for lack in reversed(lacks.values()) if lack}
    cautions = [*advice.values(), exposure_warning(address[0], gateway.settings)]
    notes = [*map(str, gateway.catalog.warnings), *dict.fromkeys(filter(None, cautions))]
    lines += ["", *notes] if notes else []
    if token:
        lines += ["", "This admin token is shown only once:", "", f"  {token}"]
    elif not has_admin:
        command = f"{_command()} token create me --admin --home {home}"
        lines += ["", "No admin token is active. To make one for the console:", "", f"  {command}"]
    ready = [card for card in cards if not (lacks[card.name] or card.input_schema or card.has_tools)]
    ready.sort(key=lambda card: (card.name != gateway.settings.a2a.default_agent, card.output != "code"))
    if ready:
        message = {"role": "user", "parts": [{"type": "text", "text": next(iter(ready[0].examples), "Hello")}]}
        bearer = token or f"${{ISTHMUS_TOKEN:-$({_command()} token create try --expires 1h --home {home})}}"
        target, body = (
            shlex.quote(f"{local}/a2a/{ready[0].name}/tasks/send"),
            shlex.quote(json.dumps({"message": message})),
        )
        lines += [
            "",
            "Try it:" if token or not os.environ.get(VARIABLE) else f"Try it, in a shell that has {VARIABLE}:",
            "",
            f'  curl {target} -H "Authorization: Bearer {bearer}" -H "Content-Type: application/json" -d {body}',
        ]
    return "\n".join([*lines, ""])


def _command() -> str:
    return f"{shlex.quote(sys.executable)} -P -m isthmus"
