"""Runs the model server as the upstream of a benchmark. It prints its URL and serves until it is signalled."""

import argparse
import signal
import threading

from tests.support.model_server import ModelServer, Say, words


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.model_server", description=__doc__)
    parser.add_argument("--chunks", type=int, default=3, help="deltas in each answer, of one token each")
    parser.add_argument("--delay", type=float, default=0, help="seconds before each delta")
    options = parser.parse_args()
    reply = Say(words(options.chunks), chunks=options.chunks, delay=options.delay)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with ModelServer() as server:
        server.respond = lambda request: reply
        server.remembers = server.alternating = False
        print(server.url, flush=True)
        # A signal that lands on the server's thread does not end a wait with no time-out.
        while not stop.wait(0.2):
            pass


if __name__ == "__main__":
    main()
