"""Serving A2A. `routes` takes requests, `operations` carries them out, and `webhook_sender` pushes."""
