"""Graph files for `schedule`, of shapes that are hard in different ways. usage: graphs.py KIND NODES > graph.json"""

import json
import random
import sys


class Graph:
    def __init__(self):
        self.tensors, self.nodes = [{"name": "x", "bytes": 1}], []

    def add(self, inputs, size):
        name = f"t{len(self.nodes)}"
        self.tensors.append({"name": name, "bytes": size})
        self.nodes.append({"name": f"n{len(self.nodes)}", "inputs": list(inputs), "outputs": [name]})
        return name

    def file(self):
        return {"tensors": self.tensors, "nodes": self.nodes, "outputs": self.nodes[-1]["outputs"]}


def branches(nodes, rng):
    """Parallel branches that each make something large and reduce it, listed in the worst order."""
    graph = Graph()
    large = [graph.add(["x"], rng.randint(2000, 9000)) for _ in range(nodes // 2)]
    graph.add([graph.add([name], rng.randint(1, 99)) for name in large], 1)
    return graph


def tree(nodes, rng):
    """A reduction, listed level by level."""
    graph = Graph()
    waiting = [graph.add(["x"], rng.randint(1, 1000)) for _ in range(nodes * 3 // 5)]
    while len(waiting) > 1:
        count = rng.randint(2, 3)
        waiting = [*waiting[count:], graph.add(waiting[:count], rng.randint(1, 1000))]
    return graph


def tangle(nodes, rng, graph=None, source="x", reach=60):
    """Each node reads up to three of the latest tensors."""
    graph, made, read = graph or Graph(), [source], set()
    for _ in range(nodes - 1):
        inputs = sorted({rng.choice(made[-reach:]) for _ in range(rng.randint(1, 3))})
        read.update(inputs)
        made.append(graph.add(inputs, rng.randint(1, 1000)))
    graph.add([name for name in made[-reach:] if name not in read], 1)
    return graph


def cells(nodes, rng):
    """Tangles of 30 nodes, one after another."""
    graph = tangle(30, rng)
    while len(graph.nodes) < nodes:
        tangle(30, rng, graph, graph.tensors[-1]["name"])
    return graph


def make(kind, nodes, seed=0):
    kinds = {"branches": branches, "tree": tree, "tangle": tangle, "cells": cells}
    return kinds[kind](nodes, random.Random(seed)).file()


if __name__ == "__main__":
    json.dump(make(sys.argv[1], int(sys.argv[2])), sys.stdout)
