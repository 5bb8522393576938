"""The one place where the core and the adapters are put together."""
