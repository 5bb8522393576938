"""Finds the loops in a graph of names."""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

N = TypeVar("N", str, int)


def cycles(edges: Mapping[N, Iterable[N]]) -> Iterator[list[N]]:
    """Loops as `[a, b, a]`, until cutting the first edge of each would leave none."""
    graph = {node: list(dict.fromkeys(targets)) for node, targets in edges.items()}
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            loop = error.args[1][::-1]
            graph[loop[0]].remove(loop[1])
            yield loop
        else:
            return
