"""Times trained encoders from text to result, beside ONNX Runtime and OpenVINO. Use it through make bench-encoders.

Both sides run in float32, and again in bfloat16 where the CPU can multiply that. Int16Math meets both, and int8.

usage: encoders.py FOLDER [MODEL...]

FOLDER keeps the models' ONNX graphs. The texts are Python's own manual, as pydoc has it.
"""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
import openvino
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

THREADS, ROUNDS = int(os.environ["THREADS"]), int(os.environ.get("ROUNDS", "5"))
LIMITS = {"sentence-transformers/all-MiniLM-L6-v2": 256, "sentence-transformers/all-mpnet-base-v2": 384, "cross-encoder/ms-marco-MiniLM-L6-v2": 512}
QUERY = "how do I catch an exception in a function?"
Batch = dict[str, np.ndarray]
Engine = Callable[[list[Batch]], list[np.ndarray]]
Timer = Callable[[str, list[str], int], tuple[float, float]]  # gives the seconds of some work, and its first value
Work = tuple[str, str, list[str], int]  # its name, a query to rerank by, the texts and how often to repeat it


def real_texts() -> tuple[list[str], list[str]]:
    """Returns 2,000 sentences and paragraphs, and 100 passages."""
    paragraphs = sorted({" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n") if re.match(r"\s*[A-Z][a-z].{30}", part)})
    sentences = sorted({sentence for paragraph in paragraphs for sentence in re.split(r"(?<=\.) (?=[A-Z])", paragraph)})
    pick = random.Random(1).sample
    return pick(pick(paragraphs, 500) + pick(sentences, 1500), 2000), pick([text for text in paragraphs if len(text) > 250], 100)


def export(source: str, plain: Path, fused: Path, reranks: bool) -> None:
    import torch
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModel, AutoModelForSequenceClassification

    class Whole(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = (AutoModelForSequenceClassification if reranks else AutoModel).from_pretrained(source, attn_implementation="eager")

        def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor | None = None) -> torch.Tensor:
            # A mask that is already a bias keeps the graph in the shape that both peers fuse.
            bias = (1.0 - mask[:, None, None, :].float()) * -10000.0
            if reranks:
                return self.model(input_ids=ids, attention_mask=bias, token_type_ids=types).logits
            states = self.model(input_ids=ids, attention_mask=bias).last_hidden_state
            return torch.nn.functional.normalize((states * mask[..., None]).sum(1))

    whole, names = Whole().eval(), ["ids", "mask", "types"][: 3 if reranks else 2]
    torch.onnx.export(whole, tuple(torch.ones(2, 8, dtype=torch.long) for _ in names), plain, dynamo=False, opset_version=17,
                      input_names=names, dynamic_axes={name: {0: "texts", 1: "tokens"} for name in names})
    config = whole.model.config
    optimize_model(str(plain), "bert", config.num_attention_heads, config.hidden_size).save_model_to_file(str(fused))


def with_onnxruntime(graph: Path) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return lambda batches: [session.run(None, batch)[0] for batch in batches]


def with_openvino(graph: Path, streams: int, precision: str = "f32") -> Engine:
    settings = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": THREADS, "NUM_STREAMS": streams}
    model = openvino.Core().compile_model(graph, "CPU", settings)
    request, queue = model.create_infer_request(), openvino.AsyncInferQueue(model, streams)

    def side_by_side(batches: list[Batch]) -> list[np.ndarray]:
        results: dict[int, np.ndarray] = {}
        queue.set_callback(lambda done, i: results.update({i: done.get_output_tensor().data.copy()}))
        for i, batch in enumerate(batches):
            queue.start_async(batch, i)
        queue.wait_all()
        return [results[i] for i in range(len(batches))]

    return side_by_side if streams > 1 else lambda batches: [request.infer(batch)[0] for batch in batches]


def open_tokenizer(source: str, limit: int) -> Tokenizer:
    tokenizer = Tokenizer.from_file(source + "/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.enable_truncation(limit)
    return tokenizer


def infer(engine: Engine, tokenizer: Tokenizer, batch_tokens: int, query: str, texts: list[str]) -> float:
    """Sorts the texts by length, so that a batch has almost no padding. It returns the first text's first value."""
    encodings = tokenizer.encode_batch_fast([(query, text) for text in texts] if query else texts)
    order, batches = sorted(range(len(texts)), key=lambda i: -len(encodings[i])), []
    left = order
    while left:
        longest = len(encodings[left[0]])
        count = max(1, batch_tokens // longest)
        group, left = [encodings[i] for i in left[:count]], left[count:]
        for encoding in group:
            encoding.pad(longest)
        batch = {"ids": np.array([e.ids for e in group]), "mask": np.array([e.attention_mask for e in group])}
        batches.append(batch | ({"types": np.array([e.type_ids for e in group])} if query else {}))
    return float(np.concatenate(engine(batches))[order.index(0), 0])


def timed(run: Callable[[], float], repeats: int) -> tuple[float, float]:
    time.sleep(0.3)  # the last engine's threads stop spinning
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = run()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), value


def report(model: str, work: str, peer: str, rounds: list[tuple[tuple[float, float], tuple[float, float]]]) -> None:
    bound = 0.1 if "bfloat16" in peer or "int8" in peer else 1e-2 if "Int16Math" in work else 1e-3
    assert all(abs(ours[1] - theirs[1]) < bound for ours, theirs in rounds), f"the results differ: {rounds}"
    ours, theirs = (1e3 * statistics.median(seconds for seconds, _ in side) for side in zip(*rounds))
    print(f"| {model.split('/')[1]} | {work} | {ours:.4g} | {theirs:.4g} | {peer} | {statistics.median(b[0] / a[0] for a, b in rounds):.2f}× |", flush=True)


@contextmanager
def packmul(command: list[str]) -> Iterator[Timer]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ours(query: str, texts: list[str], repeats: int) -> tuple[float, float]:
            assert process.stdin and process.stdout
            time.sleep(0.3)
            print(json.dumps({"query": query, "texts": texts, "repeats": repeats}), file=process.stdin, flush=True)
            seconds, value = process.stdout.readline().split()
            return float(seconds), float(value)

        assert process.stdout and process.stdout.readline()
        yield ours


def race(model: str, timers: dict[str, Timer], engines: dict[str, Engine], tokenizer: Tokenizer, works: list[Work]) -> None:
    """Times each piece of work in each of packmul's ways, and on the engine and batch size that are fastest on a part of it."""
    for work, query, texts, repeats in works:
        ways = {
            (name, size): partial(infer, engine, tokenizer, size, query)
            for name, engine in engines.items()
            for size in [256, 1024][: len(texts)]
        }
        trials = {way: [timed(partial(run, texts[:150]), repeats)[0] for _ in range(2)] for way, run in ways.items()}
        best = min(ways, key=lambda way: min(trials[way]))
        rounds = [
            ({name: ours(query, texts, repeats) for name, ours in timers.items()}, timed(partial(ways[best], texts), repeats))
            for _ in range(ROUNDS)
        ]
        for name in timers:
            report(model, f"{work}, {name}", best[0], [(ours[name], theirs) for ours, theirs in rounds])


def in_int8(graph: Path, exact: Engine, tokenizer: Tokenizer, texts: list[str]) -> Engine:
    """Returns ONNX Runtime with dynamic quantization, and prints its error."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    rounded = graph.with_suffix(".int8.onnx")
    if not rounded.exists():
        quantize_dynamic(graph, rounded, per_channel=True, weight_type=QuantType.QInt8, extra_options={"DefaultTensorType": 1})
    engine, ids = with_onnxruntime(rounded), (np.array([tokenizer.encode(text).ids]) for text in texts)
    batches = [{"ids": one, "mask": np.ones_like(one)} for one in ids]
    distances = np.linalg.norm(np.concatenate(engine(batches)) - np.concatenate(exact(batches)), axis=1)
    print(f"{rounded.name} is {distances.mean():.1e} from float32 in the mean, and {distances.max():.1e} at worst", file=sys.stderr)
    return engine


def compare(model: str, folder: Path) -> None:
    source, reranks = snapshot_download(model, allow_patterns=["tokenizer*.json", "config.json", "model.safetensors"]), "cross-encoder" in model
    subprocess.run(["out/packmul", "rerank" if reranks else "embed", model, *([QUERY] if reranks else [])], stdin=subprocess.DEVNULL, check=True)
    plain, fused = (folder / f"{model.split('/')[1]}{kind}.onnx" for kind in ["", "-fused"])
    if not fused.exists():
        export(source, plain, fused, reranks)
    engines = {"ONNX Runtime": with_onnxruntime(plain), "ONNX Runtime, fused": with_onnxruntime(fused),
               "OpenVINO": with_openvino(plain, 1), "OpenVINO, a stream for each thread": with_openvino(plain, THREADS)}
    tokenizer, (mixed, passages) = open_tokenizer(source, LIMITS[model]), real_texts()
    works = [("reranking 100 passages", QUERY, passages, 1)] if reranks else [("2,000 texts", "", mixed, 1), ("one query", "", [QUERY], 101)]
    command = ["out/timeencoder", source, QUERY]
    with packmul(command) as float32, packmul([*command, "int16"]) as int16, packmul([*command, "bf16"]) as bf16:
        race(model, {"float32": float32, "Int16Math": int16}, engines, tokenizer, works)
        if "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            rounding = {f"OpenVINO in bfloat16, {count} stream(s)": with_openvino(plain, count, "bf16") for count in {1, THREADS}}
            race(model, {"BF16Math": bf16, "Int16Math": int16}, rounding, tokenizer, works)
        else:
            print(f"{model} is not timed in bfloat16, which this CPU cannot multiply", file=sys.stderr)
        if not reranks:
            quantized = in_int8(fused, engines["ONNX Runtime"], tokenizer, mixed[:100])
            race(model, {"Int16Math": int16}, {"ONNX Runtime in int8": quantized}, tokenizer, works)

    def our_start() -> tuple[float, float]:
        seconds, value = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout.split()
        return float(seconds), float(value)

    def their_start(graph: Path) -> float:
        return infer(with_onnxruntime(graph), open_tokenizer(source, LIMITS[model]), 1, "", [QUERY])

    if not reranks:
        report(model, "loading, and one query", "ONNX Runtime", [(our_start(), min(timed(partial(their_start, graph), 1) for graph in [plain, fused])) for _ in range(ROUNDS)])


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    print("| model | work | packmul, ms | peer, ms | the fastest peer | ratio |\n| --- | --- | ---: | ---: | --- | ---: |")
    for model in sys.argv[2:] or LIMITS:
        compare(model, folder)


main()
