"""Times packmul serve beside llama-server, with 16 streaming clients on SmolLM2-135M. Use it through make bench-server.

usage: serving.py FOLDER LLAMA_CPP
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import gguf
from llama_cpp import HUGE_PAGES, convert_smollm2, fetch_smollm2

THREADS, ROUNDS = os.environ["THREADS"], int(os.environ.get("ROUNDS", "3"))
CLIENTS, TOKENS = 16, 48
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def start(stack: ExitStack, command: list[str]) -> str:
    """Runs a command that has PORT in place of its port, and returns its address once it answers."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    quiet = subprocess.DEVNULL
    process = stack.enter_context(subprocess.Popen([word.replace("PORT", port) for word in command], stdout=quiet, stderr=quiet))
    stack.callback(process.terminate)
    while process.poll() is None:
        try:
            DIRECT.open(f"http://127.0.0.1:{port}/health").close()
            break
        except OSError:
            time.sleep(0.2)
    return f"http://127.0.0.1:{port}/v1/completions"


def load(address: str, model: str, first_year: int) -> tuple[float, float]:
    """Returns the tokens a second, and the median milliseconds to the first token."""

    def ask(year: int) -> float:
        request = {"model": model, "prompt": f"{year} was a", "max_tokens": TOKENS, "temperature": 0, "ignore_eos": True, "stream": True}
        with DIRECT.open(address, json.dumps(request).encode()) as events:
            events.readline()
            first = time.perf_counter()
            assert events.read().endswith(b"[DONE]\n\n")
        return 1e3 * (first - begun)

    begun = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        firsts = list(clients.map(ask, range(first_year, first_year + CLIENTS)))
    return CLIENTS * TOKENS / (time.perf_counter() - begun), statistics.median(firsts)


def main() -> None:
    source, folder = fetch_smollm2("135M"), Path(sys.argv[1])
    with ExitStack() as stack:
        ours = start(stack, ["out/packmul", "serve", "-listen", "127.0.0.1:PORT", "-threads", THREADS, str(source)])
        peers = []
        for name, kind in {"smollm2.gguf": "BF16", "smollm2.f16.gguf": "F16"}.items():
            if not (folder / name).exists():
                convert_smollm2(source, folder / name, gguf.GGMLQuantizationType[kind])
            for flash in ["on", "off"]:
                flags = f"-m {folder / name} -t {THREADS} -np {CLIENTS} -c {CLIENTS * 128} -fa {flash} --host 127.0.0.1 --port PORT"
                peers.append(start(stack, [f"{sys.argv[2]}/llama-server", *flags.split(), *HUGE_PAGES]))
        best = max(peers, key=lambda address: load(address, str(source), 1700)[0])
        rounds = [[load(address, str(source), 1800 + CLIENTS * i) for address in [ours, best]] for i in range(ROUNDS)]
    print("| 16 clients | packmul serve | llama-server | ratio |\n| --- | ---: | ---: | ---: |")
    for i, name in enumerate(["tokens a second", "ms to the first token"]):
        mine, theirs = (statistics.median(one[side][i] for one in rounds) for side in range(2))
        ratio = statistics.median(one[i][i] / one[1 - i][i] for one in rounds)
        print(f"| {name} | {mine:.0f} | {theirs:.0f} | {ratio:.2f}× |")


main()
