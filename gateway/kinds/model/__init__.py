"""The `claude` and `model` kinds: a model, its prompt and its tools."""
