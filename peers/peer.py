"""PyTorch or ONNX Runtime as a peer of packmul bench. docs/benchmarks.md gives the protocol.

usage: peer.py pytorch | peer.py onnxruntime
"""

import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

Call = Callable[[], object]
Prepare = Callable[[np.ndarray, np.ndarray], Call]


def pytorch(b: np.ndarray) -> Prepare:
    import torch

    torch.set_grad_enabled(False)

    def prepare(x: np.ndarray, y: np.ndarray) -> Call:
        tx, ty, tb = torch.from_numpy(x), torch.from_numpy(y), torch.from_numpy(b)
        return lambda: torch.mm(tx, tb, out=ty)  # what nn.Linear runs, less its allocation

    return prepare


def onnxruntime(b: np.ndarray) -> Prepare:
    """A Gemm with a constant B, which the session packs once."""
    import onnxruntime as ort
    from onnx import TensorProto, helper, numpy_helper

    x_info, y_info = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["m", size]) for name, size in zip("xy", b.shape))
    gemm = helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)
    graph = helper.make_graph([gemm], "layer", [x_info], [y_info], [numpy_helper.from_array(b.T, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = ort.SessionOptions()
    options.use_per_session_threads = False  # or each copy's threads would spin against the next one's
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def prepare(x: np.ndarray, y: np.ndarray) -> Call:
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
        return lambda: session.run_with_iobinding(binding)

    return prepare


def seconds(turns: Iterator[Call], count: int) -> float:
    start = time.perf_counter()
    for call in itertools.islice(turns, count):
        call()
    return time.perf_counter() - start


def read_b(n: int, k: int) -> np.ndarray:
    values = np.fromfile("w", np.float32)
    return values.reshape(k, n) if os.environ["PACKMUL_PEER_B"] == "kn" else values.reshape(n, k).T


def main() -> None:
    load = {"pytorch": pytorch, "onnxruntime": onnxruntime}[sys.argv[1]]
    if load is onnxruntime:
        from onnxruntime.capi import _pybind_state

        _pybind_state.set_global_thread_pool_sizes(int(os.environ["OMP_NUM_THREADS"]), 1)
    os.chdir(os.environ["PACKMUL_PEER_DIR"])
    for line in sys.stdin:
        request, *words = line.split()
        numbers, reply = [int(word) for word in words], 0.0
        if request == "load":
            n, k, count = numbers
            copies = [load(read_b(n, k)) for _ in range(count)]
        elif request == "prepare":
            x = np.fromfile("x", np.float32).reshape(numbers[0], k)
            y = np.empty((numbers[0], n), np.float32)
            turns = itertools.cycle([prepare(x, y) for prepare in copies])
            seconds(turns, 1)
            y.tofile("y")
        else:
            reply = seconds(turns, numbers[0])
        print(reply, flush=True)


main()
