"""Times PyTorch on the work of keel.cpp.

    peer.py chain|train|schedule NUMBER NUMBER eager|graph ...

Prints "seconds checksum" for each four words.
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

torch: Any = importlib.import_module("torch")
Work = tuple[Callable[[], None], Callable[[], float]]


def spread(rows: int, cols: int, low: float, high: float) -> Any:
    n = torch.arange(rows * cols, device="cuda").reshape(rows, cols)
    return low + (high - low) * (n * n % 1000003).float() / 1000003


def chain(rows: int, cols: int) -> Work:
    x, b, bias = spread(rows, cols, 0, 1), spread(rows, cols, 1, 2), spread(1, cols, 2, 3)
    column_scales, row_scales = spread(1, cols, 1, 1.5), spread(rows, 1, 1, 1.5)

    def run() -> None:
        x.add_(bias).mul_(column_scales).mul_(row_scales).add_(b, alpha=0.5).log_().mul_(b)

    return run, lambda: float(x.sum(dtype=torch.float64))


def train(width: int, batch: int) -> Work:
    sizes = [440, width, width, width, width, 3000]
    limits = [4 / size**0.5 for size in sizes]
    weights = [spread(sizes[n], sizes[n + 1], -limits[n], limits[n]) for n in range(5)]
    biases = [torch.zeros(size, device="cuda") for size in sizes[1:]]
    weight_steps, bias_steps = ([torch.zeros_like(x) for x in xs] for xs in (weights, biases))
    features = spread(batch, 440, -1, 1)
    labels = torch.arange(batch, device="cuda").reshape(batch, 1) * 7 % 3000
    minus_ones = -torch.ones(batch, 1, device="cuda")
    rate, momentum = 0.01 / batch, 0.9

    def run() -> None:
        inputs = [features]
        for n in range(4):
            inputs.append(torch.addmm(biases[n], inputs[n], weights[n]).sigmoid_())
        gradient = torch.addmm(biases[4], inputs[4], weights[4]).softmax(1)
        gradient.scatter_add_(1, labels, minus_ones)
        for n in reversed(range(5)):
            weight_steps[n].addmm_(inputs[n].T, gradient, beta=momentum)
            torch.add(gradient.sum(0), bias_steps[n], alpha=momentum, out=bias_steps[n])
            if n > 0:
                gradient = torch.ops.aten.sigmoid_backward(gradient @ weights[n].T, inputs[n])
            weights[n].add_(weight_steps[n], alpha=-rate)
            biases[n].add_(bias_steps[n], alpha=-rate)

    return run, lambda: float(weight_steps[0].double().square().sum())


def sample(run: Callable[[], None], calls: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def report(name: str, first: str, second: str, mode: str) -> None:
    run, checksum = {"chain": chain, "train": train, "schedule": train}[name](
        int(first), int(second)
    )
    for _ in range(3):
        run()
    total = checksum()
    if mode == "graph":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
        run = graph.replay
    run()
    calls = 1 + int(0.01 / sample(run, 2))
    print(statistics.median(sample(run, calls) for _ in range(7)), total)


for at in range(1, len(sys.argv), 4):
    report(*sys.argv[at : at + 4])
