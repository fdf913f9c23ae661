"""Marked functions in and around compiled ones. Prints what the compiler has made of them: in a first run and a
second with capture off, and then in a third and, afresh, a fourth with lines recorded.
"""

import torch
import tracetool

graphs = []


def backend(graph, inputs):
    graphs.append(len(graph.graph.nodes))
    return graph


@tracetool.profile
def inner(x):
    tracetool.reset()
    return x.sin() + 1


@torch.compile(backend=backend, fullgraph=True)
def whole(x):
    return inner(x) * 2


@torch.compiler.disable(recursive=False)
def skipped(x):
    return x.cos()


@torch.compile(backend=backend)
def broken(x):
    return skipped(x + 1) * 2


@tracetool.profile
@torch.no_grad()
def outer(x):
    return whole(x) + broken(x)  # line of the calls


def run():
    before = counters["frames"]["total"]
    results = [outer(torch.ones(3)).tolist() for _ in range(3)]
    print(results, graphs, counters["graph_break"].total(), counters["frames"]["total"] - before)


counters = torch._dynamo.utils.counters
run()
run()
with tracetool.record(lines=True):
    run()
    torch._dynamo.reset()
    graphs.clear()
    counters.clear()
    run()
