"""Times examples/ranker and ONNX Runtime in turn, from ids to scores. Use it through make bench-ranker.

usage: ranker.py FOLDER RANKER_TEST_BINARY
"""

import itertools
import os
import re
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples/ranker/testdata"))
from make_fixture import Batch, Ranker, random_batch, save, train

ROUNDS, SAMPLE_SECONDS = 9, 0.3
# Both sides take turns over so many rows, so that the tables' rows do not all stay in the nearest caches.
ALL_ROWS = 8192


class Exported(nn.Module):
    """The model as ONNX Runtime runs it fastest: with its norms folded, and bags of one size, which need no loop."""

    def __init__(self, model: Ranker) -> None:
        super().__init__()
        self.model = model
        self.fc1 = nn.utils.fusion.fuse_linear_bn_eval(model.fc1, model.bn1)
        scale = model.bn2.weight / (model.bn2.running_var + model.bn2.eps).sqrt()
        self.fc3 = nn.Linear(model.fc3.in_features, 1)
        self.fc3.weight.data = model.fc3.weight * scale / model.temperature
        self.fc3.bias.data = model.fc3(model.bn2.bias - model.bn2.running_mean * scale) / model.temperature

    def forward(self, users: Tensor, items: Tensor, history: Tensor, tags: Tensor, features: Tensor) -> Tensor:
        m = self.model
        parts = [m.users(users), m.items(items), m.history.weight[history].mean(1), m.tags.weight[tags].sum(1), features]
        x = nn.functional.leaky_relu(self.fc1(torch.cat(parts, 1)), 0.1)
        return self.fc3(m.fc2(x).tanh()).sigmoid()


def inputs_of(batch: Batch) -> dict[str, Tensor]:
    rows = len(batch["users"])
    return {
        "users": batch["users"],
        "items": batch["items"],
        "history": batch["history"][0].view(rows, -1),
        "tags": batch["tags"][0].view(rows, -1),
        "features": batch["features"],
    }


class Peer:
    """A session whose inputs and outputs are bound beforehand, so that Python adds almost nothing."""

    def __init__(self, path: Path, threads: int, model: Ranker, batches: list[Batch]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(path, options)
        self.bindings = []
        self.outputs = []
        for batch in batches:
            binding, scores = self.session.io_binding(), np.zeros((len(batch["users"]), 1), np.float32)
            for name, value in inputs_of(batch).items():
                binding.bind_cpu_input(name, value.numpy())
            binding.bind_output("scores", "cpu", 0, np.float32, scores.shape, scores.ctypes.data)
            self.session.run_with_iobinding(binding)
            np.testing.assert_allclose(scores, model(**batch), atol=1e-5)
            self.bindings.append(binding)
            self.outputs.append(scores)

    def seconds(self) -> float:
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < SAMPLE_SECONDS:
            for binding in self.bindings:
                self.session.run_with_iobinding(binding)
            calls += len(self.bindings)
        took = (time.perf_counter() - start) / calls
        time.sleep(0.25)  # its threads stop spinning
        return took


def packmul(folder: Path) -> list[float]:
    """Returns the seconds in float32 and with Int16Math."""
    command = [sys.argv[2], "-test.run=^$", "-test.bench=Score", f"-test.benchtime={SAMPLE_SECONDS}s"]
    environment = os.environ | {"PACKMUL_TEST_RANKER": str(folder)}
    output = subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stdout
    return [float(ns) / 1e9 for ns in re.findall(r"([\d.]+) ns/op", output)]


def compare(folder: Path, model: Ranker, rows: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    batches = [random_batch(model, rows, False) for _ in range(min(512, ALL_ROWS // rows))]
    save(folder, model, batches)
    path, example = folder / "ranker.onnx", inputs_of(batches[0])
    exported = Exported(model).eval()
    torch.onnx.export(exported, tuple(example.values()), path, input_names=list(example), output_names=["scores"], dynamo=False)
    peers = [Peer(path, threads, model, batches) for threads in {1, int(os.environ["THREADS"])}]
    rounds = [(min(peer.seconds() for peer in peers), *packmul(folder)) for _ in range(ROUNDS)]
    times = (f"{statistics.median(side) * 1e6:.1f} µs" for side in zip(*rounds))
    ratios = (f"{statistics.median(one[0] / one[side] for one in rounds):.2f}×" for side in (1, 2))
    print("|", rows, "|", " | ".join(itertools.chain(times, ratios)), "|", flush=True)


def main() -> None:
    warnings.simplefilter("ignore", DeprecationWarning)  # the newer exporter needs one more package
    torch.manual_seed(0)
    model = train(Ranker())
    print("| rows | ONNX Runtime | float32 | Int16Math | float32's ratio | Int16Math's ratio |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: |")
    for rows in (1, 16, 512):
        compare(Path(sys.argv[1]) / f"ranker-{rows}", model, rows)


main()
