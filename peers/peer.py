"""OpenBLAS or PyTorch as a peer of packmul bench. docs/benchmarks.md gives the protocol.

usage: peer.py pytorch | peer.py openblas LIBRARY
"""

import ctypes
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

Call = Callable[[], object]


def pytorch(x: np.ndarray, y: np.ndarray, w: np.ndarray) -> list[Call]:
    import torch

    torch.set_grad_enabled(False)
    tx, ty, tw = torch.from_numpy(x), torch.from_numpy(y), torch.from_numpy(w).T
    return [lambda: torch.mm(tx, tw, out=ty)]  # what nn.Linear runs, less its allocation


def openblas(x: np.ndarray, y: np.ndarray, w: np.ndarray) -> list[Call]:
    blas = ctypes.CDLL(sys.argv[2], mode=os.RTLD_DEEPBIND)  # NumPy's BLAS has the same names
    row_major, plain, transposed = 101, 111, 112
    (m, k), n = x.shape, len(w)
    one, zero = ctypes.c_float(1), ctypes.c_float(0)
    px, py, pw = (ctypes.c_void_p(a.ctypes.data) for a in (x, y, w))
    calls = [lambda: blas.cblas_sgemm(row_major, plain, transposed, m, n, k, one, px, k, pw, k, zero, py, n)]
    if m == 1:
        calls.append(lambda: blas.cblas_sgemv(row_major, plain, n, k, one, pw, k, px, 1, zero, py, 1))
    return calls


def seconds(turns: Iterator[Call], count: int) -> float:
    start = time.perf_counter()
    for call in itertools.islice(turns, count):
        call()
    return time.perf_counter() - start


def main() -> None:
    ways = {"pytorch": pytorch, "openblas": openblas}[sys.argv[1]]
    os.chdir(os.environ["PACKMUL_PEER_DIR"])
    for line in sys.stdin:
        request, *words = line.split()
        numbers, reply = [int(word) for word in words], 0.0
        if request == "load":
            n, k, copies = numbers
            weights = [np.fromfile("w", np.float32).reshape(n, k) for _ in range(copies)]
        elif request == "prepare":
            x = np.fromfile("x", np.float32).reshape(numbers[0], k)
            y = np.empty((numbers[0], n), np.float32)
            choices = [itertools.cycle(calls) for calls in zip(*(ways(x, y, w) for w in weights))]
            turns = choices[0] if len(choices) == 1 else min(choices, key=lambda c: min(seconds(c, 1) for _ in range(5)))
            seconds(turns, 1)
            y.tofile("y")
        else:
            reply = seconds(turns, numbers[0])
        print(reply, flush=True)


main()
