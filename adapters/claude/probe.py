"""Whether a server of the Messages API takes a key and has a model, found without paying for anything."""

from isthmus.gateway.models.model import Endpoint, Model, ModelError, Prompt

_NO_COUNT = (404, 405, 501)


async def probe_claude(claude: Model, endpoint: Endpoint, model: str) -> str | None:
    """Has it count the tokens of one word. Raises `ModelError`, or returns a doubt that remains."""
    try:
        await claude.count(endpoint, Prompt(model=model, system="", messages=[{"role": "user", "content": "Hello"}]))
    except ModelError as error:
        # Only Anthropic's own API is sure to count for every model, and it names the model that it lacks.
        own = endpoint.api == "anthropic" and (endpoint.base_url is None or model in str(error))
        uncounted = error.status in _NO_COUNT or (endpoint.api != "anthropic" and error.status == 400)
        if own or not uncounted:
            raise
        return f"It answers, but did not count tokens for it, so the model and the key are untried. {error}"
    return None
