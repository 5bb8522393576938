"""Says what went wrong, and where in the user's own code."""

import os
import sysconfig
import traceback
from pathlib import Path

from .channel import Message

_NOT_THE_USERS = (Path(os.path.realpath(sysconfig.get_path("stdlib"))), Path(os.path.realpath(__file__)).parent)


class Failure(Exception):
    """A failure whose text is the whole explanation, and is fit for the caller."""


class AgentError(Failure):
    """One that quotes the agent's own error, which may hold anything, and so goes only to the log."""


def failed(error: BaseException) -> Message:
    trace = "".join(traceback.format_exception(error))
    return {"type": "failed", "message": describe(error), "shown": type(error) is Failure, "trace": trace}


def describe(error: BaseException) -> str:
    if isinstance(error, Failure):
        return str(error)
    group = getattr(error, "exceptions", None)
    if isinstance(group, tuple) and group:
        return describe(group[0])
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__}: {error.msg} ({error.filename}:{error.lineno})"
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
    return f"{text} ({frames[-1].filename}:{frames[-1].lineno})" if frames else text


def is_users_file(name: str) -> bool:
    """Whether this is a source file outside the standard library, the installed packages and the worker."""
    if not name.endswith(".py") or {"site-packages", "dist-packages"} & set(name.split(os.sep)):
        return False
    path = Path(os.path.realpath(name))
    return path.is_file() and not any(path.is_relative_to(folder) for folder in _NOT_THE_USERS)
