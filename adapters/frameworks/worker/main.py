"""Starts the worker: `python worker/main.py`, in a process group of its own, with pipes for stdin and stdout."""

import os
import sys

PACKAGE = "_isthmus_worker"


def main() -> None:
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
