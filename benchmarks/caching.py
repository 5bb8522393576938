"""Measures what prompt caching saves in a conversation, as billed by the test server's simulation of the cache.

python -m benchmarks.caching
"""

import tempfile
from pathlib import Path

from tests.support.conversations import Client, models, served, talk
from tests.support.model_server import ModelServer, words
from tests.support.model_server.billing import Usage

OPENING = 2500
TURN = 600
LENGTHS = (6, 30)
MODELS = ("claude-sonnet-5-6", "claude-sonnet-4-6")
"""A cache read costs a twentieth of the input price on the first, and a tenth on the second."""


def cards(model: ModelServer) -> dict[str, object]:
    made: dict[str, object] = {}
    for name in MODELS:
        members = (f"ann-{name}", f"bob-{name}")
        made |= {member: {**card, "model": name} for member, card in models(model, *members).items()}
        made |= {f"{name}-{turns}": talk(*members, max_turns=turns) for turns in LENGTHS}
    return made


POLICIES = {"roomy": {"run": {"max_cost_usd": 5}}}


def input_costs(client: Client, model: ModelServer, name: str, turns: int) -> tuple[float, float]:
    """Dollars of input from a cold cache: as billed, and for the very same requests with no cache."""
    model.reset()
    # Each turn has its own word, or the conversation would be stopped for repeating itself.
    model.respond = lambda _: words(TURN, "".join(chr(ord("a") + int(digit)) for digit in str(len(model.requests))))
    task = client.send(f"{name}-{turns}", words(OPENING))
    if (task.outcome, len(model.requests)) != (("completed", "max_turns"), turns):
        raise RuntimeError(f"It ended as {task.outcome} after {len(model.requests)} model calls. {task.note}")
    billed = sum(each.billed - Usage(output=each.usage.output).cost(name) for each in model.requests)
    uncached = sum(Usage(input=each.usage.prompt).cost(name) for each in model.requests)
    return billed / 1e9, uncached / 1e9


def main() -> None:
    print(f"Simulated. Two members, an opening of {OPENING:,} tokens, turns of {TURN}.")
    with (
        tempfile.TemporaryDirectory() as home,
        ModelServer() as model,
        served(Path(home), model, cards(model), POLICIES) as client,
    ):
        for name in MODELS:
            for turns in LENGTHS:
                billed, uncached = input_costs(client, model, name, turns)
                print(f"{name}, {turns} turns: ${billed:.4f} against ${uncached:.4f}, {1 - billed / uncached:.0%} less")


if __name__ == "__main__":
    main()
