"""The `claude` kind: a model, its prompt and its tools."""
