"""Why an outbound request got no complete response."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from yarl import URL


class HttpError(Exception):
    """A request that got no complete response. The message names only the host, and may be shown to a caller."""

    def __init__(self, message: str, *, unsent: bool = False, permanent: bool = False) -> None:
        super().__init__(message)
        self.unsent = unsent
        """The request certainly never left, so it is safe to send again. Otherwise it may have been acted on."""
        self.permanent = permanent
        """Trying again cannot help: the URL is bad or not allowed, or the response is too large."""


def place_of(url: URL) -> str:
    return (url.host_port_subcomponent or "")[:300]


def not_permitted(url: URL) -> HttpError:
    message = f"{place_of(url)} is not a public address, and is not listed in webhooks.allow_private."
    return HttpError(message, unsent=True, permanent=True)


def refused_by_proxy(url: URL, status: int) -> HttpError:
    advice = (
        f"Give it a user name and password in {url.scheme.upper()}_PROXY"
        if status == 407
        else "To go round it, list the host in NO_PROXY"
    )
    message = f"Could not connect to {place_of(url)}: the proxy answered {status}. {advice}."
    return HttpError(message, unsent=True, permanent=status < 500)


def _untrusted(error: Exception) -> str:
    reason = str(getattr(error, "verify_message", "")).rstrip(".")
    unknown_authority = "issuer" in reason or "self-signed" in reason
    advice = '. Name a private authority in the card\'s "ca_file", or in SSL_CERT_FILE' if unknown_authority else ""
    return f"its TLS certificate is not trusted ({reason}){advice}"


def explained(error: Exception, url: URL) -> HttpError:
    """In our own words, because aiohttp's quote URLs, headers and bodies."""
    import aiohttp

    from isthmus.adapters.http.resolver import NotPermitted

    place = place_of(url)
    match error:
        case aiohttp.ClientHttpProxyError():
            return refused_by_proxy(url, error.status)
        case aiohttp.ClientConnectorError() if error.host != url.raw_host and not isinstance(
            error, aiohttp.ClientSSLError
        ):
            cause = f"the proxy in {url.scheme.upper()}_PROXY cannot be reached"
        case aiohttp.ClientConnectorCertificateError():
            cause = _untrusted(error.certificate_error)
        case aiohttp.ClientSSLError():
            cause = "the TLS handshake failed"
        case aiohttp.ClientConnectorError(os_error=NotPermitted()):
            return not_permitted(url)
        case aiohttp.ClientConnectorDNSError():
            cause = "its name was not found"
        case aiohttp.ClientConnectorError(os_error=ConnectionRefusedError()):
            cause = "the connection was refused"
        case aiohttp.ClientConnectorError():
            cause = "it is unreachable"
        case aiohttp.ConnectionTimeoutError():
            cause = "the attempt timed out"
        case ValueError():
            return HttpError(f"The URL or a header of the request to {place} is not valid.", permanent=True)
        case TimeoutError():
            return HttpError(f"{place} took too long to answer.")
        case aiohttp.ClientResponseError() | aiohttp.http.HttpProcessingError():
            return HttpError(f"{place} sent something that is not valid HTTP.")
        case _:
            return HttpError(f"The response from {place} broke off before it was complete.")
    return HttpError(f"Could not connect to {place}: {cause}.", unsent=True)
