"""Starts the worker: `python worker/main.py`, in a process group of its own, with pipes for stdin and stdout."""

import os
import sys

PACKAGE = "_isthmus_worker"
DEFAULTS = {
    # OpenAI Agents would send each conversation to OpenAI, with a key that is not OpenAI's.
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    # These two would ask the internet for news at each start.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


def main() -> None:
    os.environ.update({**DEFAULTS, **os.environ})
    folder = os.path.dirname(os.path.realpath(__file__))
    # Python puts a script's folder on the path, where our `langgraph.py` would hide the framework.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]

    import importlib.util

    spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{PACKAGE}.serving").serve()


if __name__ == "__main__":
    main()
