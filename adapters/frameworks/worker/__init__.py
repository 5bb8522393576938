"""The program that runs a hosted agent in a process of its own.

It runs under the user's interpreter, Python 3.10 or later, where Isthmus is not installed. So it imports only the
standard library, its own modules by relative name, and the one framework that the agent belongs to.

Each line on its pipes is a JSON object with a `type`. The gateway gives one command at a time:

    load    answered by `loaded` or `failed`
    ping    answered by `pong`
    turn    for a framework's agent (turn.py): any of `text`, `progress`, `file` and `checkpoint`, which waits for
            `stored`; then `question`, `done` or `failed`
    call    for a function (run.py): a request named after each method of `Run`, which waits for a `reply` with its
            `id` unless it is followed by `withdraw`; then `done` or `failed`. The gateway may send `cancel`.
"""
