"""Chat Completions, which OpenAI and most local servers speak, as a `Model`."""
