"""A database's URL, as hosting providers hand it out.

The driver would send the server each parameter that it does not know, as a setting. So those that libpq and other
clients read for themselves are honoured here, or refused by name. No error repeats a value, which may be a secret.
"""

from __future__ import annotations

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from isthmus.gateway.errors import Invalid

MALFORMED = (
    "The database's URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
    "with any @, /, ? or # in the password percent-encoded."
)

_CHOICES = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "sslnegotiation": ("postgres", "direct"),
    "target_session_attrs": ("any", "primary", "standby", "prefer-standby", "read-write", "read-only"),
}
# Other clients' ways to say `sslmode`.
_TLS_SPELLINGS = {
    ("ssl", "true"): "require",
    ("ssl", "1"): "require",
    ("ssl", "require"): "require",
    ("ssl", "false"): "disable",
    ("sslaccept", "strict"): "verify-full",
    ("sslaccept", "accept_invalid_certs"): "require",
}
# They tune another client's sockets or pool. The gateway has its own pool, and its own timeouts for a dead connection.
_IGNORED = (
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("sslcompression", "fallback_application_name", "uselibpqcompat", "supa"),
    *("connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size"),
)
# What the driver cannot do: the values that do not ask for it, and what to do instead.
_UNSUPPORTED = {
    "channel_binding": (("disable", "prefer"), "Remove it, and set sslmode=verify-full to authenticate the server."),
    "gssencmode": (("disable", "prefer"), "Remove it, and set sslmode=verify-full to encrypt with TLS."),
    "pgbouncer": (("false",), "Use the direct URL, or that of a pooler in session mode."),
    "load_balance_hosts": (("disable",), "Remove it. Hosts are tried in order."),
    "sslsni": (("1",), "Remove it. The host's name is always sent."),
}
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")


@dataclass(frozen=True)
class DatabaseUrl:
    """What the driver is given for one URL."""

    dsn: str = field(repr=False)
    parameters: tuple[str, ...]
    """The names of those that are left in `dsn`."""
    tls: ssl.SSLContext | None
    """None leaves TLS to the driver."""
    connect_timeout: float | None

    @classmethod
    def read(cls, url: str) -> DatabaseUrl:
        """Raises `Invalid`."""
        place, _, query = url.strip().partition("?")
        given = dict(parse_qsl(query))
        _respell(given)
        _check(given)
        timeout = given.pop("connect_timeout", "0")
        if not re.fullmatch(r"-?[0-9]{1,6}", timeout):
            raise _malformed("connect_timeout must be a whole number of seconds")
        kept = {name: value for name, value in given.items() if name not in (*_IGNORED, *_UNSUPPORTED)}
        dsn = f"{_with_one_at_sign(place)}?{urlencode(kept)}"
        return cls(dsn, tuple(kept), _system_tls(given), max(int(timeout), 0) or None)


def _with_one_at_sign(place: str) -> str:
    """Azure's user names have one too, and the driver would take the first for the start of the host."""
    scheme, _, rest = place.partition("://")
    authority, slash, name = rest.partition("/")
    user, at, host = authority.rpartition("@")
    return f"{scheme}://{user.replace('@', '%40')}{at}{host}{slash}{name}"


def _respell(given: dict[str, str]) -> None:
    for (name, value), mode in _TLS_SPELLINGS.items():
        if given.get(name, "").lower() == value:
            del given[name]
            if mode == "verify-full" or "sslmode" not in given:
                given["sslmode"] = mode
    if schema := given.pop("schema", None):
        given["search_path"] = '"{}"'.format(schema.replace('"', '""'))


def _check(given: dict[str, str]) -> None:
    for name, choices in _CHOICES.items():
        if name in given and given[name].replace("_", "-") not in choices:
            raise _malformed(f"{name} must be one of {', '.join(choices)}")
    for name, (harmless, advice) in _UNSUPPORTED.items():
        if name in given and given[name] not in harmless:
            shown = f"{name}={given[name]}" if given[name] in ("require", "true") else name
            raise Invalid(f"The database's URL has {shown}, which the gateway cannot honour. {advice}")
    for name in _FILES:
        if name in given and (name, given[name]) != ("sslrootcert", "system"):
            given[name] = os.path.expanduser(given[name])
            if not os.access(given[name], os.R_OK):
                raise Invalid(f"The file that the database's URL names in {name} does not exist, or cannot be read.")


def _system_tls(given: dict[str, str]) -> ssl.SSLContext | None:
    """A context with the system's authorities, if they are asked for, or if `verify-full` has no others."""

    def setting(name: str) -> str | None:
        return given.get(name) or os.environ.get(f"PG{name.upper()}")

    mode, root = (setting("sslmode") or "").replace("_", "-"), setting("sslrootcert")
    if root != "system":
        if root or not mode.startswith("verify") or _has_default_root():
            return None
        if mode == "verify-ca":
            raise Invalid("The database's sslmode=verify-ca needs sslrootcert, the file of your provider's authority.")
    elif mode not in ("", "require", "verify-full"):
        raise Invalid("The database's sslrootcert=system needs sslmode=verify-full.")
    for name in ("sslcrl", "ssl_min_protocol_version", "ssl_max_protocol_version"):
        if setting(name):
            raise Invalid(f"The database's {name} is honoured only with a file in sslrootcert.")
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])
    if certificate := setting("sslcert"):
        try:
            context.load_cert_chain(certificate, setting("sslkey"), given.get("sslpassword", ""))
        except OSError:
            raise Invalid("The database's sslcert and sslkey cannot be read as a certificate and its key.") from None
    return context


def _has_default_root() -> bool:
    folder = Path(os.environ.get("APPDATA", ""), "postgresql") if os.name == "nt" else Path("~/.postgresql")
    return os.path.exists(os.path.expanduser(folder / "root.crt"))


def _malformed(why: str) -> Invalid:
    return Invalid(f"The database's URL is malformed: {why}.")
