"""The card of an MCP server."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from isthmus.gateway.agents.card import ANYTHING, TEXT_AND_DATA, Roster
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.agents.program import CommandLine, secrets_beside, written_secrets
from isthmus.gateway.config.problems import Finding, quoted, suggestion
from isthmus.gateway.config.values import Conflict, Filled, Name, Names, Several, Url, Variable
from isthmus.gateway.names import fits

_ONLY_WITH_URL = ("token_env", "oauth", "headers", "headers_env", "ca_file", "identify_caller", "pay")


class McpCard(CardWithCredential):
    """The tools of an MCP server."""

    has_tools = True
    media_types = (TEXT_AND_DATA, ANYTHING)

    kind: Literal["mcp"] = "mcp"
    url: Url | None = Field(default=None, description="The server's URL. Give this or `command`.")
    command: CommandLine | None = Field(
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
        used, unused = ("url", ("command", "env", "pass_env")) if self.url else ("command", _ONLY_WITH_URL)
        for key in unused:
            if getattr(self, key):
                raise Conflict(key, f'cannot be used with "{used}".')
        return self

    def secret_variables(self) -> set[str]:
        return secrets_beside(self, self.pass_env)

    def tool_fault(self, tool: str) -> str | None:
        if fits((tool,), self.expose):
            return None
        return f'{quoted(tool)} is not under "expose" in {self.file}.{suggestion(tool, self.expose or ())}'

    def check(self, roster: Roster) -> Iterator[Finding]:
        yield from super().check(roster)
        yield from written_secrets(self.env)
