"""Times exact answers beside llama.cpp's quantized ones, in turn. Use it through make bench-decoders or bench-quantized.

usage: quantized.py FOLDER LLAMA_CPP [135M|360M|1.7B]...

FOLDER keeps the GGUF files. BASELINE may name a timedecoder that was built from another commit, to be timed too.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import gguf
from llama_cpp import Complete, convert_smollm2, fetch_smollm2, serve
from prompts import CODE, DOCUMENTS, QUESTIONS
from transformers import AutoTokenizer

THREADS = os.environ["THREADS"]
ROUNDS = int(os.environ.get("ROUNDS", "3"))
TOKENS = int(os.environ.get("TOKENS", "64"))
# llama.cpp's default of 12 tokens seldom matches in a short text.
NGRAM_GUESSES = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 6"

# A Generate takes a prompt, a temperature and a seed. It returns the tokens, and the seconds after the first.
Generate = Callable[[list[int], float, int], tuple[list[int], float]]


@contextmanager
def packmul(program: str, model: Path) -> Iterator[Generate]:
    with subprocess.Popen([program, model], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def generate(prompt: list[int], temperature: float, seed: int) -> tuple[list[int], float]:
            assert process.stdin and process.stdout
            request = {"PromptIDs": prompt, "MaxTokens": TOKENS, "Sampling": {"Temperature": temperature}, "Seed": seed}
            print(json.dumps([request]), file=process.stdin, flush=True)
            timing = json.loads(process.stdout.readline())[0]
            return timing["IDs"], timing["Seconds"]

        yield generate


def generate_with(
    complete: Complete, prompt: list[int], temperature: float, seed: int, tokens: int = TOKENS
) -> tuple[list[int], float]:
    request = {"prompt": prompt, "n_predict": tokens, "temperature": temperature, "seed": seed}
    answer = complete(request | {"samplers": ["temperature"], "return_tokens": True})
    return answer["tokens"], answer["timings"]["predicted_ms"] / 1000


def at_its_best(stack: ExitStack, llama_cpp: Path, file: Path, prompt: list[int]) -> tuple[Complete, str]:
    def seconds(flags: str) -> float:
        with serve(llama_cpp, file, flags) as complete:
            return min(generate_with(complete, prompt, 0, 1, 16)[1] for _ in range(2))

    best = min((f"-t {THREADS} -np 1 -c 1024 -fa {flash}" for flash in ["on", "off"]), key=seconds)
    print(f"llama-server runs {file.name} with {best}", file=sys.stderr)
    return stack.enter_context(serve(llama_cpp, file, best)), best


def agreement(complete: Complete, prompts: list[list[int]], answers: list[list[int]]) -> float:
    """Returns how often the greedy token is the exact one, after the exact tokens before it."""
    misses = 0
    for prompt, answer in zip(prompts, answers):
        at = 0
        while at < len(answer):
            tokens, _ = generate_with(complete, prompt + answer[:at], 0, 1, min(8, len(answer) - at))
            same = len(os.path.commonprefix([tokens, answer[at:]]))
            missed = same < max(len(tokens), 1)
            misses += missed
            at += same + missed
    return 1 - misses / sum(map(len, answers))


def time_in_turn(
    engines: dict[str, Generate], work: str, prompts: list[list[int]], temperature: float
) -> list[list[int]]:
    """Prints a row of the table, and returns the exact answers."""
    rates: dict[str, list[float]] = {name: [] for name in engines}
    answers = []
    for seed, prompt in enumerate(prompts * ROUNDS, 1):
        for name, generate in engines.items():
            tokens, seconds = generate(prompt, temperature, seed)
            rates[name].append((len(tokens) - 1) / seconds)
            if name == "packmul":
                answers.append(tokens)
    ours = rates.pop("packmul")
    cells = [f"{work}, temperature {temperature:g}, t/s", f"{statistics.median(ours):.1f}"]
    for theirs in rates.values():
        ratio = statistics.median(a / b for a, b in zip(ours, theirs))
        cells.append(f"{statistics.median(theirs):.1f} ({ratio:.2f}×)")
    print(f"| {' | '.join(cells)} |", flush=True)
    return answers[: len(prompts)]


def compare(folder: Path, llama_cpp: Path, size: str) -> None:
    model = fetch_smollm2(size)
    words = AutoTokenizer.from_pretrained(model)

    def encode(texts: list[str]) -> list[list[int]]:
        chats = ([{"role": "user", "content": text}] for text in texts)
        return [words.apply_chat_template(chat, add_generation_prompt=True)["input_ids"] for chat in chats]

    prompts = encode(QUESTIONS)
    with ExitStack() as stack:
        engines = {"packmul": stack.enter_context(packmul("out/timedecoder", model))}
        if "BASELINE" in os.environ:
            engines["baseline"] = stack.enter_context(packmul(os.environ["BASELINE"], model))
        for generate in engines.values():
            generate(prompts[0][:8], 0, 1)
        time.sleep(3)  # for the coarse copy
        servers = {}
        for kind in [gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.Q4_0]:
            file = folder / f"smollm2-{size}.{kind.name}.gguf"
            if not file.exists():
                convert_smollm2(model, file, kind)
            servers[kind.name], flags = at_its_best(stack, llama_cpp, file, prompts[0])
            engines[kind.name] = partial(generate_with, servers[kind.name])
        guessing = stack.enter_context(serve(llama_cpp, file, f"{flags} {NGRAM_GUESSES}"))
        engines[f"{kind.name} with n-grams"] = partial(generate_with, guessing)
        print(f"\n| SmolLM2-{size} | {' | '.join(engines)} |\n| --- |{' ---: |' * len(engines)}")
        answers = time_in_turn(engines, "open questions", prompts, 0)
        time_in_turn(engines, "open questions", prompts, 0.7)
        time_in_turn(engines, "answers from a document", encode(DOCUMENTS), 0)
        time_in_turn(engines, "changes to code", encode(CODE), 0)
        shares = [f"{agreement(servers[name], prompts, answers):.1%}" if name in servers else "" for name in engines]
        print(f"| greedy tokens that are the exact model's | {' | '.join(shares)} |", flush=True)


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for size in sys.argv[3:] or ["135M", "360M", "1.7B"]:
        compare(folder, Path(sys.argv[2]), size)


main()
