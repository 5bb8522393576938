"""The Claude Messages API."""
