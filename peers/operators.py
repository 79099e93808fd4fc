"""Times package nn's benchmarks and PyTorch in turn. Use it through make bench-operators.

usage: operators.py NN_TEST_BINARY
"""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from torch.nn import functional

ROUNDS, SAMPLE_SECONDS = 5, 0.2


def pytorch(case: str) -> Callable[[], object]:
    kind, sizes = case.split("/")
    shape = [int(size) for size in sizes.split("x")]
    if len(shape) == 2:
        x, y, gain = torch.randn(shape), torch.empty(shape), torch.randn(shape[1])
        if kind == "softmax":
            return lambda: torch.softmax(x, -1, out=y)
        return lambda: functional.layer_norm(x, shape[1:], gain, gain)
    # Each head is contiguous, which suits PyTorch best.
    sequences, heads, kv_heads, tokens, size = shape
    q = torch.randn(sequences, heads, 1 if kind == "decode" else tokens, size)
    k, v = torch.randn(2, sequences, kv_heads, tokens, size)
    return lambda: functional.scaled_dot_product_attention(q, k, v, is_causal=kind == "causal", enable_gqa=heads != kv_heads)


def seconds(call: Callable[[], object]) -> float:
    call()
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < SAMPLE_SECONDS:
        call()
        calls += 1
    took = (time.perf_counter() - start) / calls
    time.sleep(0.25)  # its threads stop spinning
    return took


def packmul(pattern: str, benchtime: str) -> dict[str, float]:
    command = [sys.argv[1], "-test.run=^$", f"-test.bench=Operators/{pattern}", f"-test.benchtime={benchtime}"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {name: float(ns) / 1e9 for name, ns in re.findall(r"BenchmarkOperators/([\w/]+)\S*\s+\d+\s+([\d.]+) ns", output)}


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(int(os.environ["THREADS"]))
    print("| case | packmul | PyTorch | ratio |\n| --- | ---: | ---: | ---: |")
    ratios = []
    for case in packmul(".", "1x"):
        call, pattern = pytorch(case), "/".join(f"^{part}$" for part in case.split("/"))
        pairs = [(packmul(pattern, f"{SAMPLE_SECONDS}s")[case], seconds(call)) for _ in range(ROUNDS)]
        ratios.append(statistics.median(theirs / ours for ours, theirs in pairs))
        ours, theirs = (statistics.median(side) * 1e3 for side in zip(*pairs))
        print(f"| {case} | {ours:.3f} ms | {theirs:.3f} ms | {ratios[-1]:.2f}× |", flush=True)
    print(f"\ngeometric mean {statistics.geometric_mean(ratios):.2f}×, lowest {min(ratios):.2f}×")


main()
