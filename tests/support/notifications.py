"""Receivers of `notify`, which check each signature with the `standardwebhooks` package."""

import base64
import os

from standardwebhooks import Webhook

from tests.support.webhook_receiver import Receiver

TARGET = {"url_env": "HOOK", "secret_env": "HOOK_SECRET"}


def new_secret():
    return "whsec_" + base64.b64encode(os.urandom(32)).decode()


class Listener(Receiver):
    def hook(self, monkeypatch, variable):
        hook = super().hook()
        hook.secret = new_secret()
        monkeypatch.setenv(variable, hook.url)
        monkeypatch.setenv(f"{variable}_SECRET", hook.secret)
        return hook


def taken(hook, *types):
    """The verified bodies of the posts that it took, of those types or of any."""
    posts = [post for post in hook.posts if post.status == 200]
    bodies = [Webhook(hook.secret).verify(post.raw, dict(post.headers)) for post in posts]
    return [body for body in bodies if not types or body["type"] in types]


def types_of(hook):
    return [body["type"] for body in taken(hook)]
