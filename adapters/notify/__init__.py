"""Telling operators what needs them: by Standard Webhooks, or through Apprise."""
