"""The words about summaries that model cards and conversations share."""

HEADING = "Older turns have been replaced by this summary."
WHAT_TO_KEEP = (
    "Keep who said what, the caller's instructions, every figure and decision that still matters, and each open "
    "objection."
)
