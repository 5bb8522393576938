"""The kinds of card, and the form in which a running task keeps its own."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from isthmus.gateway.agents.card import Profile
from isthmus.gateway.config.values import (
    AnyCase,
    Conflict,
    Count,
    Filled,
    Flag,
    JsonObject,
    Name,
    Names,
    Section,
    Several,
    Url,
    Variable,
)
from isthmus.gateway.kinds.conversation.card import ConversationCard

__all__ = [
    "KINDS",
    "A2ACard",
    "Card",
    "ClaudeCard",
    "ConversationCard",
    "McpCard",
    "OAuth",
    "PythonCard",
    "load_card",
]


class _WithTools(Profile):
    tools: Names = Field(
        default=(), description="The cards that it may call. `card.tool` is one tool of an `mcp` card."
    )

    def calls(self) -> dict[tuple[str | int, ...], str]:
        return {("tools", at): name for at, name in enumerate(self.tools)}


class ClaudeCard(_WithTools):
    """A model with a prompt and tools."""

    kind: Literal["claude"] = "claude"
    model: Name = Field(description="The model's id. It needs a price, shipped or under `prices` in the settings.")
    system: str = Field(default="", description="The system prompt. The guard prompt is always added to it.")
    max_tokens: Count = Field(default=4096, description="The most tokens in one answer, thinking included.")
    effort: Annotated[Literal["low", "medium", "high", "xhigh", "max"], AnyCase] | None = Field(
        default=None, description="How hard the model thinks. Default: the model's own."
    )
    ask: Flag = Field(default=True, description="Lets the model ask its caller a question.")
    memory: Flag = Field(default=False, description="Gives it notes that last across runs, kept apart for each caller.")
    base_url: Url | None = Field(
        default=None, description="Where the Messages API is. Default: `ANTHROPIC_BASE_URL`, if set."
    )
    api_key_env: Variable = Field(default="ANTHROPIC_API_KEY", description="The variable that holds the API key.")


class PythonCard(_WithTools):
    """An async function."""

    kind: Literal["python"] = "python"
    entry: Name = Field(description="`package.module:function`, or `file.py:function` relative to the card.")
    options: JsonObject = Field(default={}, description="Any data, handed to the function as `run.options`.")

    @field_validator("entry")
    @classmethod
    def _names_a_function(cls, entry: str) -> str:
        where, _, function = entry.rpartition(":")
        if not function.isidentifier() or not (where.endswith(".py") or all(map(str.isidentifier, where.split(".")))):
            raise ValueError('must be "package.module:function" or "file.py:function".')
        return entry

    @property
    def script(self) -> Path | None:
        """The file that `entry` names, or None if it names a module."""
        where = self.entry.rpartition(":")[0]
        return self.directory / where if where.endswith(".py") else None


class OAuth(Section):
    token_url: Url | None = Field(default=None, description="The token endpoint. Give this or `issuer`.")
    issuer: Url | None = Field(default=None, description="The issuer, whose metadata names the token endpoint.")
    client_id: Name = Field(description="The gateway's client id.")
    client_secret_env: Variable = Field(description="The variable that holds the client secret.")
    scope: Name | None = Field(default=None, description="The scopes to ask for, separated by spaces.")
    resource: Name | None = Field(default=None, description="The resource that the token is for.")

    @model_validator(mode="after")
    def _has_one_endpoint(self) -> Self:
        if self.token_url and self.issuer:
            raise Conflict("issuer", 'cannot be used with "token_url". Keep one of them.')
        if not self.token_url and not self.issuer:
            raise Conflict("token_url", 'is missing. Give it or "issuer".')
        return self


class _Remote(Profile):
    token_env: Variable | None = Field(
        default=None, description="The variable that holds a Bearer token for the remote."
    )
    oauth: OAuth | None = Field(default=None, description="Gets that token with OAuth client credentials instead.")

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if self.token_env and self.oauth:
            raise Conflict("oauth", 'cannot be used with "token_env". Keep one of them.')
        return self


class A2ACard(_Remote):
    """A remote A2A agent of any generation."""

    kind: Literal["a2a"] = "a2a"
    url: Url = Field(description="The agent's base URL.")
    card_url: Url | None = Field(
        default=None, description="Where its Agent Card is, if not at a well-known name under `url`."
    )
    endpoint: Url | None = Field(
        default=None, description="Where to send requests, in place of the URL in its Agent Card."
    )
    safe_to_repeat: Flag = Field(default=False, description="Allows a call to be sent again when its fate is unknown.")


class McpCard(_Remote):
    """The tools of an MCP server."""

    kind: Literal["mcp"] = "mcp"
    url: Url | None = Field(default=None, description="The server's URL. Give this or `command`.")
    command: Annotated[Several[str], Filled] | None = Field(
        default=None, description="A program and its arguments, run without a shell and spoken to over stdio."
    )
    env: dict[Name, str] = Field(default={}, description="Plain values for the program's environment. Not for secrets.")
    pass_env: Several[Variable] = Field(
        default=(), description="Variables of the gateway's own that the program is given."
    )
    expose: Annotated[Names, Filled] | None = Field(
        default=None, description="The tools to serve, as names or globs. Default: all of them."
    )
    safe_to_repeat: Names = Field(
        default=(), description="Tools that may be called again when a call's fate is unknown."
    )

    @field_validator("command", mode="before")
    @classmethod
    def _is_not_a_shell_line(cls, command: object) -> object:
        if isinstance(command, str) and re.search(r"\s", command.strip()):
            raise ValueError("is run without a shell, so it must be a list: [program, argument, argument].")
        return command

    @field_validator("safe_to_repeat", mode="before")
    @classmethod
    def _is_not_a_flag(cls, tools: object) -> object:
        if str(tools).lower() in ("true", "false", "yes", "no"):
            raise ValueError("must be a list of tool names on an mcp card.")
        return tools

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if not self.url and not self.command:
            raise Conflict("url", 'is missing. Give it or "command".')
        used, unused = ("url", ("command", "env", "pass_env")) if self.url else ("command", ("token_env", "oauth"))
        for key in unused:
            if getattr(self, key):
                raise Conflict(key, f'cannot be used with "{used}".')
        return self


Card = ClaudeCard | PythonCard | A2ACard | McpCard | ConversationCard

KINDS: dict[str, type[Card]] = {
    "claude": ClaudeCard,
    "python": PythonCard,
    "a2a": A2ACard,
    "mcp": McpCard,
    "conversation": ConversationCard,
}


def load_card(stored: bytes, home: Path) -> Card:
    keys = json.loads(stored)
    return KINDS[keys["kind"]].model_validate({**keys, "directory": (home / keys["file"]).parent})
