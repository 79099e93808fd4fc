"""Times exact answers beside llama.cpp's quantized ones, in turn. Use it through make bench-decoders or bench-quantized.

usage: quantized.py FOLDER LLAMA_CPP [135M|360M|1.7B]...

FOLDER keeps the GGUF files. BASELINE may name a timedecoder that was built from another commit, to be timed too.
With MATH=int16, packmul runs under Int16Math.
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
from pydoc_data.topics import topics

from llama_cpp import QUANTIZED, Complete, fetch_smollm2, quantized_smollm2, serve
from prompts import CODE, DOCUMENTS, QUESTIONS
from transformers import AutoTokenizer

THREADS = os.environ["THREADS"]
ROUNDS = int(os.environ.get("ROUNDS", "3"))
TOKENS = int(os.environ.get("TOKENS", "64"))
LONG_PROMPT, LONG_ANSWER = 1000, 100
# llama.cpp's default of 12 tokens seldom matches in a short text.
NGRAM_GUESSES = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 6"

# A Generate takes a prompt, a temperature, a seed and the most tokens. It returns those, and the seconds after the first.
Generate = Callable[[list[int], float, int, int], tuple[list[int], float]]


@contextmanager
def packmul(program: str, model: Path) -> Iterator[Generate]:
    with subprocess.Popen([program, model, *os.environ.get("MATH", "").split()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def generate(prompt: list[int], temperature: float, seed: int, tokens: int) -> tuple[list[int], float]:
            assert process.stdin and process.stdout
            request = {"PromptIDs": prompt, "MaxTokens": tokens, "Sampling": {"Temperature": temperature}, "Seed": seed}
            request |= {"IgnoreEnd": tokens == LONG_ANSWER}
            print(json.dumps([request]), file=process.stdin, flush=True)
            timing = json.loads(process.stdout.readline())[0]
            return timing["IDs"], timing["Seconds"]

        yield generate


def generate_with(
    complete: Complete, prompt: list[int], temperature: float, seed: int, tokens: int
) -> tuple[list[int], float]:
    request = {"prompt": prompt, "n_predict": tokens, "temperature": temperature, "seed": seed}
    answer = complete(request | {"samplers": ["temperature"], "return_tokens": True, "ignore_eos": tokens == LONG_ANSWER})
    return answer["tokens"], answer["timings"]["predicted_ms"] / 1000


def at_its_best(stack: ExitStack, llama_cpp: Path, file: Path, prompt: list[int]) -> tuple[Complete, str]:
    def seconds(flags: str) -> float:
        with serve(llama_cpp, file, flags) as complete:
            return min(generate_with(complete, prompt, 0, 1, 16)[1] for _ in range(2))

    best = min((f"-t {THREADS} -np 1 -c 2048 -fa {flash}" for flash in ["on", "off"]), key=seconds)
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
            tokens, seconds = generate(prompt, temperature, seed, TOKENS)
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


def time_to_the_end(engines: dict[str, Generate], prompts: list[list[int]]) -> None:
    """Prints a row of the seconds from a request to its last token."""
    seconds: dict[str, list[float]] = {name: [] for name in engines}
    for prompt in prompts:
        for name, generate in engines.items():
            start = time.perf_counter()
            generate(prompt, 0, 1, LONG_ANSWER)
            seconds[name].append(time.perf_counter() - start)
    ours = seconds.pop("packmul")
    cells = [f"{LONG_PROMPT} tokens and an answer of {LONG_ANSWER}, s", f"{statistics.median(ours):.2f}"]
    for theirs in seconds.values():
        cells.append(f"{statistics.median(theirs):.2f} ({statistics.median(b / a for a, b in zip(ours, theirs)):.2f}×)")
    print(f"| {' | '.join(cells)} |", flush=True)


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
            generate(prompts[0][:8], 0, 1, TOKENS)
        time.sleep(3)  # for the coarse copy
        servers = {}
        for kind in QUANTIZED:
            file = quantized_smollm2(folder, size, kind)
            servers[kind.name], flags = at_its_best(stack, llama_cpp, file, prompts[0])
            engines[kind.name] = partial(generate_with, servers[kind.name])
        guessing = stack.enter_context(serve(llama_cpp, file, f"{flags} {NGRAM_GUESSES}"))
        engines[f"{kind.name} with n-grams"] = partial(generate_with, guessing)
        print(f"\n| SmolLM2-{size} | {' | '.join(engines)} |\n| --- |{' ---: |' * len(engines)}")
        answers = time_in_turn(engines, "open questions", prompts, 0)
        time_in_turn(engines, "open questions", prompts, 0.7)
        time_in_turn(engines, "answers from a document", encode(DOCUMENTS), 0)
        time_in_turn(engines, "changes to code", encode(CODE), 0)
        manuals = (words.encode(topics[name])[:LONG_PROMPT] for name in ["formatstrings", "compound", "string-methods"])
        time_to_the_end(engines, encode([f"{words.decode(text)}\n\nExplain this text's main rules." for text in manuals]))
        shares = [f"{agreement(servers[name], prompts, answers):.1%}" if name in servers else "" for name in engines]
        print(f"| greedy tokens that are the exact model's | {' | '.join(shares)} |", flush=True)


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for size in sys.argv[3:] or ["135M", "360M", "1.7B"]:
        compare(folder, Path(sys.argv[2]), size)


main()
