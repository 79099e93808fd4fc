"""Times decoders beside llama.cpp, in turn. Use it through make bench-decoders.

usage: decoders.py FOLDER LLAMA_CPP [smollm2|smollm2-1.7b|tinyllama|qwen3.5|qwen3-moe]...

FOLDER keeps the models' files, 35 GB in all. The SmolLM2 models are trained, and the others' values are generated.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import families
import gguf
from llama_cpp import HUGE_PAGES, QUANTIZED, convert_smollm2, fetch_smollm2, quantized_smollm2, serve

THREADS, ROUNDS = os.environ["THREADS"], int(os.environ.get("ROUNDS", "3"))
SLOTS, TOKENS = 16, 64
PROMPTS = {"pp512": "-p 512 -n 0", "pp2048": "-p 2048 -n 0"}
ANSWERS = {"tg128": "-p 0 -n 128", "tg32 at depth 2048": "-p 0 -n 32 -d 2048"}
WAYS = [[], ["-bf16-math"], ["-int16-math"]]
SMOLLM2 = {"smollm2": "135M", "smollm2-1.7b": "1.7B"}


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout


def report(name: str, pairs: list[tuple[float, float]], more_is_faster: bool) -> None:
    ours, theirs = (statistics.median(side) for side in zip(*pairs))
    ratio = statistics.median(a / b if more_is_faster else b / a for a, b in pairs)
    print(f"| {name} | {ours:.4g} | {theirs:.4g} | {ratio:.2f}× |", flush=True)


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


@contextmanager
def server(llama_cpp: Path, file: Path, flash: str) -> Iterator[Callable[[list[str]], float]]:
    """Yields a function that has llama-server continue some prompts at once, and returns its tokens a second."""
    with serve(llama_cpp, file, f"-t {THREADS} -np {SLOTS} -c {SLOTS * 256} -fa {flash}") as complete:

        def ask(prompt: str) -> int:
            request = {"prompt": prompt, "n_predict": TOKENS, "temperature": 0, "samplers": ["temperature"]}
            return int(complete(request | {"cache_prompt": False})["tokens_predicted"])

        def rate(prompts: list[str]) -> float:
            start = time.perf_counter()
            with ThreadPoolExecutor(SLOTS) as callers:
                return sum(callers.map(ask, prompts)) / (time.perf_counter() - start)

        yield rate


def many_requests(files: list[Path], llama_cpp: Path) -> None:
    prompts, path = [f"{year} was a" for year in range(1901, 1901 + SLOTS)], files[0].with_suffix(".jsonl")
    path.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))

    def ours(*flags: str) -> float:
        command = ["out/llama", "-model", str(files[0]), "-prompts", str(path), *f"-threads {THREADS} -parallel {SLOTS} -n {TOKENS} -no-speculation".split(), *flags]
        return float(re.findall(r"([\d.]+) generated tokens/s", subprocess.run(command, capture_output=True, text=True, check=True).stderr)[0])

    def theirs(file: Path, flash: str) -> float:
        with server(llama_cpp, file, flash) as rate:
            return rate(prompts)

    best = max(((file, flash) for file in files for flash in ["on", "off"]), key=lambda setting: theirs(*setting))
    print(f"llama-server ran {best[0].name} with -fa {best[1]}", file=sys.stderr)
    rounds = [([ours(*way) for way in WAYS], theirs(*best)) for _ in range(ROUNDS)]
    for i, way in enumerate(WAYS):
        name = " ".join([f"{SLOTS} requests at once", *way])
        report(f"{name}, t/s", [(rates[i], their_rate) for rates, their_rate in rounds], more_is_faster=True)


def packmul(model: Path, *flags: str | Path) -> str:
    return output("out/llama", "-model", model, "-threads", THREADS, "-no-speculation", *flags)


def one_request(model: Path, files: list[Path], llama_cpp: Path, is_brief: bool, quantized: list[Path]) -> None:
    ours = partial(packmul, model)

    def our_rate(*flags: str) -> float:
        return float(re.findall(r"([\d.]+) ±", ours("-bench", "-r", "1", *flags))[0])

    def their_rate(file: Path, flash: str, flags: list[str]) -> float:
        # A short test comes first in the process, to warm it up.
        short = [f"1,{flag}" if before in ("-p", "-n") and flag != "0" and "-d" not in flags else flag for before, flag in zip(["", *flags], flags)]
        runs = output(llama_cpp / "llama-bench", "-m", file, "-t", THREADS, "-r", "1", "-fa", flash, "--no-warmup", "-o", "json", *HUGE_PAGES, *short)
        return float(json.loads(runs)[-1]["avg_ts"])

    print(f"\n| {files[0].stem} | packmul | llama.cpp | ratio |\n| --- | ---: | ---: | ---: |")
    for kind in [PROMPTS, ANSWERS]:
        # llama.cpp gets the better of F16 and BF16 by the first test of a kind, and of flash attention on and off by each test's first round.
        # For prompts it also gets its quantized weights, if those are faster.
        candidates = files + quantized if kind is PROMPTS else files
        for name, line in list(kind.items())[: 1 if is_brief else None]:
            flags, rounds = line.split(), []
            settings = [(file, flash) for file in candidates for flash in "01"]
            # In BF16 it rounds its inputs too, where the CPU can multiply that, so prompts are also timed that way here.
            ways = WAYS if name.startswith("pp") else WAYS[:1]
            for _ in range(ROUNDS):
                rates = [our_rate(*flags, *way) for way in ways]
                theirs, best = max((their_rate(*setting, flags), setting) for setting in settings)
                settings, candidates = [best], [best[0]]
                rounds.append((rates, theirs))
            print(f"{name}: llama.cpp ran {best[0].name} with -fa {best[1]}", file=sys.stderr)
            for i, way in enumerate(ways):
                report(" ".join([name, *way]) + ", t/s", [(rates[i], theirs) for rates, theirs in rounds], more_is_faster=True)


def first_token(model: Path, llama_cpp: Path) -> None:
    start = partial(packmul, model, "-packed", model.with_suffix(".packed"), "-prompt", "a", "-n", "1")
    their_start = partial(output, llama_cpp / "llama-completion", "-m", model, "-t", THREADS, "-p", "a", "-n", "1", "-c", "512", "--no-warmup")
    start()  # writes the packed file
    report("start to first token, s", [(timed(start), timed(their_start)) for _ in range(2 * ROUNDS + 1)], more_is_faster=False)


def sixteen_bit_files(name: str, folder: Path) -> list[Path]:
    files = [folder / f"{name}.gguf", folder / f"{name}.f16.gguf"]
    for file, kind in zip(files, [gguf.GGMLQuantizationType.BF16, gguf.GGMLQuantizationType.F16]):
        if name in SMOLLM2 and not file.exists():
            convert_smollm2(fetch_smollm2(SMOLLM2[name]), file, kind)
        elif not file.exists():
            output("out/genllama", *(["-bf16"] if kind.name == "BF16" else []), file)
    return files


def main() -> None:
    folder, llama_cpp = Path(sys.argv[1]), Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[3:] or [*SMOLLM2, *families.FAMILIES]:
        if name in families.FAMILIES:
            file = folder / f"{name}.gguf"
            if not file.exists():
                families.generate(name, folder / name, file)
            one_request(folder / name, [file], llama_cpp, is_brief=True, quantized=[])
            continue
        files = sixteen_bit_files(name, folder)
        kinds = QUANTIZED if name in SMOLLM2 else []
        quantized = [quantized_smollm2(folder, SMOLLM2[name], kind) for kind in kinds]
        one_request(files[0], files, llama_cpp, is_brief=name == "smollm2-1.7b", quantized=quantized)
        first_token(files[0], llama_cpp)
        many_requests(files, llama_cpp)


main()
