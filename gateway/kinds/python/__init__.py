"""The `python` kind: an async function of the operator's."""
