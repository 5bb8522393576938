"""Each API's report of usage as `Tokens`. A report that is not in its API's form raises `ValueError`."""

from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Tokens


def messages_tokens(usage: Json) -> Tokens:
    """Cached tokens are reported beside the input."""
    hour = _count(_section(usage, "cache_creation"), "ephemeral_1h_input_tokens")
    written = _count(usage, "cache_creation_input_tokens", hour)
    return _checked(
        Tokens(
            input=_count(usage, "input_tokens", None),
            output=_count(usage, "output_tokens"),
            cache_read=_count(usage, "cache_read_input_tokens"),
            cache_write=written - hour,
            cache_write_1h=hour,
            us_only=usage.get("inference_geo") == "us",
            fast=usage.get("speed") == "fast",
        )
    )


def chat_tokens(usage: Json, service_tier: Json = None) -> Tokens:
    return _openai_tokens(usage, "prompt_tokens", "completion_tokens", service_tier)


def responses_tokens(usage: Json, service_tier: Json = None) -> Tokens:
    return _openai_tokens(usage, "input_tokens", "output_tokens", service_tier)


def _openai_tokens(usage: Json, prompt: str, answer: str, service_tier: Json) -> Tokens:
    """Cached tokens are reported within the input."""
    details = _section(usage, f"{prompt}_details")
    read, written = _count(details, "cached_tokens"), _count(details, "cache_write_tokens")
    if (whole := _count(usage, prompt, None)) == 0:
        raise ValueError("No prompt is empty: some servers send zeros in place of a report.")
    # Some compatible servers count reasoning in the total alone.
    output = max(_count(usage, answer, None), _count(usage, "total_tokens") - whole)
    tier = service_tier if isinstance(service_tier, str) and service_tier not in ("default", "auto") else None
    return _checked(Tokens(whole - read - written, output, read, written, service_tier=tier))


def _section(usage: Json, name: str) -> Json:
    if not isinstance(usage, dict):
        raise ValueError("The usage is not an object.")
    return section if isinstance(section := usage.get(name), dict) else {}


def _count(usage: Json, name: str, default: int | None = 0) -> int:
    count = default if usage.get(name) is None else usage[name]
    if type(count) is not int or not 0 <= count < 10**10:
        raise ValueError(f"{name} is not a count.")
    return count


def _checked(tokens: Tokens) -> Tokens:
    if min(tokens.input, tokens.cache_write) < 0:
        raise ValueError("The parts of the usage are more than its whole.")
    return tokens
