"""What the comparisons of decoders share: GGUF copies of the SmolLM2 models, and a llama-server to run them."""

import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

HUGE_PAGES = ["--load-mode", "none"]  # a mapped file gets none

Complete = Callable[[dict[str, Any]], dict[str, Any]]


def fetch_smollm2(size: str) -> Path:
    patterns = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    return Path(snapshot_download(f"HuggingFaceTB/SmolLM2-{size}-Instruct", allow_patterns=patterns))


def convert_smollm2(source: Path, path: Path, kind: gguf.GGMLQuantizationType) -> None:
    config, words = (json.loads((source / name).read_text()) for name in ["config.json", "tokenizer.json"])
    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    sizes = {
        "block_count": "num_hidden_layers",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "attention.head_count": "num_attention_heads",
        "attention.head_count_kv": "num_key_value_heads",
    }
    for key, name in sizes.items():
        writer.add_uint32("llama." + key, config[name])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    vocabulary, controls = words["model"]["vocab"], {token["content"] for token in words["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in controls else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(words["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    names, width = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]), config["hidden_size"]
    pairs = width // config["num_attention_heads"] // 2
    for name, values in load_file(source / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:  # a GGUF has each head's pairs adjacent
            values = values.reshape(-1, 2, pairs, width).transpose(1, 2).reshape(-1, width)
        stored = kind if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(values.float().numpy(), stored)
        writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.rename(path)


QUANTIZED = [gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.Q4_0]


def quantized_smollm2(folder: Path, size: str, kind: gguf.GGMLQuantizationType) -> Path:
    file = folder / f"smollm2-{size}.{kind.name}.gguf"
    if not file.exists():
        convert_smollm2(fetch_smollm2(size), file, kind)
    return file


@contextmanager
def serve(llama_cpp: Path, file: Path, flags: str) -> Iterator[Complete]:
    """Yields a function that sends llama-server a request for a completion."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [llama_cpp / "llama-server", "-m", file, "--host", "127.0.0.1", "--port", str(port), *flags.split()]
    process = subprocess.Popen([*map(str, command), *HUGE_PAGES], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def complete(request: dict[str, Any]) -> dict[str, Any]:
        with direct.open(f"http://127.0.0.1:{port}/completion", json.dumps(request).encode()) as answer:
            return dict(json.load(answer))

    try:
        while process.poll() is None:
            try:
                complete({"prompt": "a", "n_predict": 2})
                break
            except OSError:
                time.sleep(0.2)
        yield complete
    finally:
        process.terminate()
        process.wait()
