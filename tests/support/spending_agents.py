"""Python agents that pay for things, and call models with their own SDK clients."""

import anthropic
import openai

from isthmus import Run

SAID = [{"role": "user", "content": "Hello"}]


async def buyer(run: Run):
    """Pays the amounts in its data, with a question after the first."""
    for number, amount in enumerate(run.data["amounts"]):
        await run.charge(amount, "a search")
        await run.emit(f"Bought {number}. ")
        if number == 0 and run.data.get("ask"):
            await run.ask("More?")


async def with_both_sdks(run: Run):
    access = {"base_url": run.models.base_url, "api_key": run.models.api_key}
    async with anthropic.AsyncAnthropic(**access) as claude, openai.AsyncOpenAI(**access) as gpt:
        first = await claude.messages.create(model="claude-sonnet-5-6", max_tokens=100, messages=SAID)
        second = await gpt.responses.create(model="gpt-5-mini", input=SAID)
    return {"said": [first.content[0].text, second.output_text], "url": access["base_url"], "key": [*access["api_key"]]}


async def stepwise(run: Run):
    """Makes each call in a step, and so in a thread, and shrugs off any error."""

    def call():
        with openai.OpenAI(base_url=run.models.base_url, api_key=run.models.api_key) as client:
            try:
                client.chat.completions.create(model="gpt-4.1", max_tokens=600, messages=SAID)
            except openai.APIError:
                return False
        return True

    made = [await run.step("call", call) for _ in range(int(run.text))]
    return f"{sum(made)} calls"
