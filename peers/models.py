"""Times both example models and their peers, in turn. Use it through make bench-models.

usage: models.py FOLDER [LLAMA_CPP]

FOLDER keeps the generated models, 6 GB in all. ONLY=encoder or ONLY=decoder runs one of them.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

THREADS, ROUNDS = os.environ["THREADS"], int(os.environ.get("ROUNDS", "3"))


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout


def report(name: str, pairs: list[tuple[float, float]], more_is_faster: bool) -> None:
    ours, theirs = (statistics.median(side) for side in zip(*pairs))
    ratio = statistics.median(a / b if more_is_faster else b / a for a, b in pairs)
    print(f"| {name} | {ours:.4g} | {theirs:.4g} | {ratio:.2f}× |", flush=True)


def make_encoder(folder: Path) -> None:
    """Writes random weights in all-MiniLM-L6-v2's shape, and their ONNX graph."""
    import torch
    from transformers import BertConfig, BertModel

    class Pooled(torch.nn.Module):
        def __init__(self, bert: torch.nn.Module) -> None:
            super().__init__()
            self.bert = bert

        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            return self.bert(input_ids=ids).last_hidden_state.mean(1)

    config = BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536, attn_implementation="eager")
    bert = BertModel(config, add_pooling_layer=False).eval()
    bert.save_pretrained(folder)
    torch.onnx.export(Pooled(bert).eval(), (torch.ones(2, 8, dtype=torch.long),), folder / "plain.onnx", dynamo=False,
                      input_names=["ids"], dynamic_axes={"ids": {0: "texts", 1: "tokens"}})


def time_onnxruntime(path: Path, texts: int, tokens: int) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(THREADS)
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    ids, times = np.random.default_rng(1).integers(30000, size=(texts, tokens)), []
    for _ in range(11):
        start = time.perf_counter()
        session.run(None, {"ids": ids})
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def encoder(folder: Path) -> None:
    if not (folder / "plain.onnx").exists():
        make_encoder(folder)
    pairs: dict[str, list[tuple[float, float]]] = {}
    for _ in range(2 * ROUNDS + 1):
        table = output("out/embed", "-model", folder, "-bench", "-r", "10", "-threads", THREADS)
        for texts, tokens, ms in re.findall(r"(\d+)×(\d+) \| ([\d.]+)", table):
            pairs.setdefault(f"{texts}×{tokens}", []).append((float(ms), time_onnxruntime(folder / "plain.onnx", int(texts), int(tokens))))
    print("| texts × tokens | packmul, ms | ONNX Runtime, ms | ratio |\n| --- | ---: | ---: | ---: |")
    for name, both in pairs.items():
        report(name, both, more_is_faster=False)


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def decoder(model: Path, llama_cpp: Path) -> None:
    files = [model, model.with_suffix(".bf16.gguf")]
    for file, flags in zip(files, [[], ["-bf16"]]):
        if not file.exists():
            output("out/genllama", *flags, file)
    ours = partial(output, "out/llama", "-model", model, "-threads", THREADS)

    def our_rate(*flags: str) -> float:
        return float(re.findall(r"([\d.]+) ±", ours("-bench", "-r", "1", *flags))[0])

    def their_rate(file: Path, flash: str, flags: list[str]) -> float:
        # A short test comes first in the process, to warm it up.
        short = [f"1,{flag}" if before in ("-p", "-n") and flag != "0" and "-d" not in flags else flag for before, flag in zip(["", *flags], flags)]
        runs = output(llama_cpp / "llama-bench", "-m", file, "-t", THREADS, "-r", "1", "-fa", flash, "--no-warmup", "-o", "json", *short)
        return float(json.loads(runs)[-1]["avg_ts"])

    print("| test | packmul | llama.cpp | ratio |\n| --- | ---: | ---: | ---: |")
    for kind in [{"pp512": "-p 512 -n 0", "pp2048": "-p 2048 -n 0"}, {"tg128": "-p 0 -n 128", "tg32 at depth 2048": "-p 0 -n 32 -d 2048"}]:
        # llama.cpp gets the better of F16 and BF16 by the first test of a kind, and of flash attention on and off by each test's first round.
        candidates = files
        for name, line in kind.items():
            flags, rounds = line.split(), []
            settings = [(file, flash) for file in candidates for flash in "01"]
            # In BF16 it rounds its inputs too, where the CPU can multiply that, so prompts are also timed that way here.
            ways = [[], ["-bf16-math"]] if name.startswith("pp") else [[]]
            for _ in range(ROUNDS):
                rates = [our_rate(*flags, *way) for way in ways]
                theirs, best = max((their_rate(*setting, flags), setting) for setting in settings)
                settings, candidates = [best], [best[0]]
                rounds.append((rates, theirs))
            print(f"{name}: llama.cpp ran {best[0].name} with -fa {best[1]}", file=sys.stderr)
            for i, way in enumerate(ways):
                report(" ".join([name, *way]) + ", t/s", [(rates[i], theirs) for rates, theirs in rounds], more_is_faster=True)

    start = partial(ours, "-packed", model.with_suffix(".packed"), "-prompt", "a", "-n", "1")
    their_start = partial(output, llama_cpp / "llama-completion", "-m", model, "-t", THREADS, "-p", "a", "-n", "1", "-c", "512", "--no-warmup")
    start()  # writes the packed file
    report("start to first token, s", [(timed(start), timed(their_start)) for _ in range(2 * ROUNDS + 1)], more_is_faster=False)
    few = ("-p", "0", "-n", "32")
    report("16 sequences, t/s, and packmul's own one", [(our_rate(*few, "-parallel", "16"), our_rate(*few)) for _ in range(ROUNDS)], more_is_faster=True)


def main() -> None:
    folder, only = Path(sys.argv[1]), os.environ.get("ONLY")
    folder.mkdir(parents=True, exist_ok=True)
    if only != "decoder":
        encoder(folder / "minilm")
    if len(sys.argv) < 3:
        print("\nThe decoder is left out, since LLAMA_CPP is not set.", file=sys.stderr)
    elif only != "encoder":
        print()
        decoder(folder / "tinyllama.gguf", Path(sys.argv[2]))


main()
