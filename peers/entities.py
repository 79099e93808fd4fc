"""Times entities in many texts beside ONNX Runtime, whose side ends at the labels of tokens. make bench-encoders runs it.

usage: entities.py FOLDER
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
import torch
from huggingface_hub import snapshot_download
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AutoModelForTokenClassification, AutoTokenizer

THREADS, ROUNDS = int(os.environ["THREADS"]), int(os.environ.get("ROUNDS", "5"))
SOURCE = snapshot_download("dslim/bert-base-NER", allow_patterns=["*.json", "vocab.txt", "model.safetensors"])
WORDS = AutoTokenizer.from_pretrained(SOURCE)


class Tagger(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForTokenClassification.from_pretrained(SOURCE, attn_implementation="eager")

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, attention_mask=(1.0 - mask[:, None, None, :].float()) * -10000.0).logits


def sessions(folder: Path) -> list[onnxruntime.InferenceSession]:
    plain, fused = folder / "bert-base-NER.onnx", folder / "bert-base-NER-fused.onnx"
    if not fused.exists():
        names, sample = ["ids", "mask"], torch.ones(2, 8, dtype=torch.long)
        axes = {name: {0: "texts", 1: "tokens"} for name in names}
        torch.onnx.export(Tagger().eval(), (sample, sample), plain, dynamo=False, opset_version=17, input_names=names, dynamic_axes=axes)
        optimize_model(str(plain), "bert", 12, 768).save_model_to_file(str(fused))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return [onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"]) for graph in [plain, fused]]


def theirs(session: onnxruntime.InferenceSession, batch_tokens: int, texts: list[str]) -> float:
    """Sorts the texts by length, so that a batch has almost no padding."""
    start = time.perf_counter()
    left = sorted(WORDS(texts, return_offsets_mapping=True)["input_ids"], key=len, reverse=True)
    while left:
        count = max(1, batch_tokens // len(left[0]))
        ids = np.array([row + [0] * (len(left[0]) - len(row)) for row in left[:count]])
        session.run(None, {"ids": ids, "mask": (ids > 0).astype(np.int64)})[0].argmax(-1)
        left = left[count:]
    return time.perf_counter() - start


def main() -> None:
    sentences = {sentence for topic in topics.values() for sentence in " ".join(topic.split()).split(". ")}
    texts = sorted(sentence for sentence in sentences if 40 < len(sentence) < 300)[::8][:150]
    ways = [(session, size) for session in sessions(Path(sys.argv[1])) for size in [256, 1024]]
    best = min(ways, key=lambda way: min(theirs(way[0], way[1], texts[:30]) for _ in range(2)))
    with subprocess.Popen(["out/packmul", "entities", SOURCE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ours(lines: list[str]) -> float:
            assert process.stdin and process.stdout
            time.sleep(0.3)  # the peer's threads stop spinning
            start = time.perf_counter()
            print("\n".join(lines), file=process.stdin, flush=True)
            for _ in lines:
                assert process.stdout.readline()
            return time.perf_counter() - start

        ours(texts[:9])
        rounds = [(ours(texts), theirs(best[0], best[1], texts)) for _ in range(ROUNDS)]
    our_time, their_time = (1e3 * statistics.median(side) for side in zip(*rounds))
    ratio = statistics.median(b / a for a, b in rounds)
    print(f"| bert-base-NER | entities in {len(texts)} texts | {our_time:.4g} | {their_time:.4g} | ONNX Runtime | {ratio:.2f}× |")


main()
