"""Times PyTorch's save_on_cpu on the network of examples/swap.cpp.

    peer.py WIDTH BATCH

Prints the seconds of a step, and the last loss.
"""

import importlib
import statistics
import sys
import time
from typing import Any

torch: Any = importlib.import_module("torch")
DEPTH = 16
width, batch = int(sys.argv[1]), int(sys.argv[2])


def scattered(rows: int, seed: int, low: float, high: float) -> Any:
    x = (torch.arange(rows * width, device="cuda") * 7919 + seed * 104729) % 1000003
    return (low + (high - low) * (x * x % 1000003).float() / 1000003).reshape(rows, width)


limit = (6 / width) ** 0.5
weights = [scattered(width, n, -limit, limit).requires_grad_() for n in range(DEPTH)]
biases = [torch.zeros(width, device="cuda", requires_grad=True) for _ in range(DEPTH)]
features = scattered(batch, DEPTH, 0, 1)
optimizer = torch.optim.SGD(weights + biases, lr=0.001 / 2)


def step() -> tuple[float, float]:
    start = time.perf_counter()
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        x = features
        for weight, bias in zip(weights, biases):
            x = torch.addmm(bias, x, weight).relu_()
    loss = torch.nn.functional.mse_loss(x, features)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    value = float(loss.detach())
    return time.perf_counter() - start, value


steps = [step() for _ in range(12)]
print(statistics.median(seconds for seconds, _ in steps), steps[-1][1])
