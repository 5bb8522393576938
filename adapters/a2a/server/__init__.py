"""Serving A2A. `routes` takes requests, `operations` carries them out, and `courier` posts to webhooks."""
