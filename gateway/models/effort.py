"""The models that are known to refuse an `effort`."""

import re

_TAKES_NONE = re.compile(
    r"claude-(3|haiku-4-5|sonnet-4-5|opus-4-1|(sonnet|opus)-4(-0|[-@]\d{8}|$))|^(chat)?gpt-(3\.5|4)"
)
_LACKS_LEVELS = {"claude-opus-4-5": ("xhigh", "max"), "claude-opus-4-6": ("xhigh",), "claude-sonnet-4-6": ("xhigh",)}


def effort_problem(model: str, effort: str) -> str | None:
    """`model` may be a cloud's id or a dated one."""
    if _TAKES_NONE.search(model):
        return f'"{model}" takes no effort, so its API will refuse every call. Remove `effort`, or change the model.'
    if any(name in model and effort in levels for name, levels in _LACKS_LEVELS.items()):
        return f'"{model}" has no effort "{effort}", so its API will refuse every call. Use "high".'
    return None
