"""Answers the tests of make test-models with Hugging Face's own libraries.

usage: reference.py COMMAND MODEL < TEXTS.json > ANSWER.json
"""

import json
import sys
import time
from collections.abc import Callable

LIMIT, PAIRED = 24, 80


def download(model: str, _: list[str]) -> object:
    from huggingface_hub import snapshot_download

    return snapshot_download(model, allow_patterns=["*.json", "model.safetensors"], ignore_patterns=["onnx/*", "openvino/*"])


def tokenize(model: str, texts: list[str]) -> object:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    whole = tokenizer(texts)["input_ids"]
    cut = tokenizer(texts, truncation=True, max_length=LIMIT)["input_ids"]
    bare = tokenizer(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    starts = [text[:PAIRED] for text in texts]  # the library keeps every pairing of the parts that it cuts off
    pairs = tokenizer(starts, starts[1:] + starts[:1], truncation=True, max_length=LIMIT, return_token_type_ids=True)
    return [
        {"ids": ids, "text": tokenizer.decode(ids), "cut": cut[i], "bare": bare[i], "pair": pairs["input_ids"][i], "types": pairs["token_type_ids"][i]}
        for i, ids in enumerate(whole)
    ]


def time_tokenizer(path: str, texts: list[str]) -> object:
    """Returns the seconds that tokenizers takes to open a file, and then to encode the texts on one thread."""
    from tokenizers import Tokenizer

    start = time.perf_counter()
    tokenizer = Tokenizer.from_file(path)
    opened = time.perf_counter()
    tokenizer.no_truncation()
    tokenizer.no_padding()
    for text in texts:
        tokenizer.encode_batch_fast([text])
    return [opened - start, time.perf_counter() - opened]


def embed(model: str, texts: list[str]) -> object:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model, model_kwargs={"dtype": "float32"}).encode(texts, batch_size=1).tolist()


def classify(model: str, texts: list[str]) -> object:
    """A model with one label gets each text as an answer to the first."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer, classifier = AutoTokenizer.from_pretrained(model), AutoModelForSequenceClassification.from_pretrained(model, dtype="float32")
    inputs = [([texts[0]], [text]) if classifier.config.num_labels == 1 else ([text],) for text in texts]
    return [classifier(**tokenizer(*text, truncation=True, return_tensors="pt")).logits[0].tolist() for text in inputs]


def generate(model: str, texts: list[str]) -> object:
    """Returns 100 greedy tokens after each text, which a chat model gets as a message."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, decoder = AutoTokenizer.from_pretrained(model), AutoModelForCausalLM.from_pretrained(model, dtype="float32")
    answers = []
    for text in texts:
        chat = [{"role": "user", "content": text}]
        prompt = (tokenizer.apply_chat_template(chat, add_generation_prompt=True) if tokenizer.chat_template else tokenizer(text))["input_ids"]
        output = decoder.generate(torch.tensor([prompt]), max_new_tokens=100, do_sample=False, output_logits=True, return_dict_in_generate=True)
        ids = output.sequences[0, len(prompt):].tolist()
        log_probs = [float(logits[0].log_softmax(0)[token]) for logits, token in zip(output.logits, ids)]
        answers.append({"prompt_ids": prompt, "ids": ids, "log_probs": log_probs, "text": tokenizer.decode(ids, skip_special_tokens=True)})
    return answers


def chat(model: str, conversations: list[str]) -> object:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    return [tokenizer.apply_chat_template(json.loads(one), add_generation_prompt=True)["input_ids"] for one in conversations]


def spans(model: str, texts: list[str]) -> object:
    """Returns the first and the last byte of each token, all in one list for each text."""
    from itertools import accumulate

    from transformers import AutoTokenizer

    results = []
    for text, offsets in zip(texts, AutoTokenizer.from_pretrained(model)(texts, return_offsets_mapping=True)["offset_mapping"]):
        places = [0, *accumulate(len(character.encode()) for character in text)]
        results.append([places[offset] for pair in offsets for offset in pair])
    return results


def entities(model: str, texts: list[str]) -> object:
    import heads

    return heads.entities(model, texts)


def answers(model: str, texts: list[str]) -> object:
    import heads

    return heads.answers(model, texts)


def tools(model: str, texts: list[str]) -> object:
    """Returns the ids of the first so many turns of a chat in which a tool is called."""
    from transformers import AutoTokenizer

    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = {"type": "function", "function": {"name": "weather", "description": "Looks it up.", "parameters": parameters}}
    call = {"id": "a1b2c3d4e", "type": "function", "function": {"name": "weather", "arguments": {"city": "Köln"}}}
    chat = [
        {"role": "user", "content": "Does it rain in Köln?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": '{"rain": true}', "tool_call_id": "a1b2c3d4e", "name": "weather"},
    ]
    words = AutoTokenizer.from_pretrained(model)
    return words.apply_chat_template(chat[: int(texts[0])], tools=[tool], add_generation_prompt=True)["input_ids"]


def templates(folder: str, _: list[str]) -> object:
    """Returns what each chat template in a folder makes of some chats, or None where it fails."""
    from pathlib import Path

    from transformers.utils.chat_template_utils import render_jinja_template

    def turns(count: int) -> list[dict[str, object]]:
        return [{"role": ["user", "assistant"][i % 2], "content": f" Turn {i}: 2 < 3, 'é' \"東\"\n"} for i in range(count)]

    properties = {
        "city": {"type": "string", "description": "A <city>", "enum": ["Oslo", "Köln"]},
        "days": {"type": "array", "items": {"type": "integer"}, "description": "Which"},
    }
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    tools = [{"type": "function", "function": {"name": "weather", "description": "Looks it up.", "parameters": parameters}}]
    call = {"id": "a1b2c3d4e", "type": "function", "function": {"name": "weather", "arguments": {"city": "Oslo", "days": [1, 2]}}}
    system: list[dict[str, object]] = [{"role": "system", "content": "Be brief. "}]
    calls: list[dict[str, object]] = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "name": "weather", "tool_call_id": "a1b2c3d4e", "content": '{"rain": true}'},
    ]
    shared = {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": True, "documents": None, "tools": None}
    chats: dict[str, dict[str, object]] = {
        "one message": {**shared, "messages": turns(1)},
        "a short chat": {**shared, "messages": system + turns(3), "enable_thinking": False},
        "150 messages": {**shared, "messages": system + turns(149)},
        "tools": {**shared, "messages": turns(1), "tools": tools},
        "a call": {**shared, "messages": system + turns(1) + calls, "tools": tools},
    }

    def render(source: str, variables: dict[str, object]) -> str | None:
        own = json.loads(json.dumps(variables))
        try:
            return str(render_jinja_template([own.pop("messages")], chat_template=source, **own)[0][0])
        except Exception:
            return None

    sources = {path.name: path.read_text() for path in Path(folder).glob("*.jinja")}
    # The time of day would not be the same on both sides.
    sources = {name: source for name, source in sources.items() if "%M" not in source}
    return {"variables": chats, "texts": {name: {key: render(source, chat) for key, chat in chats.items()} for name, source in sources.items()}}


COMMANDS: dict[str, Callable[[str, list[str]], object]] = {
    "download": download, "tokenize": tokenize, "time-tokenizer": time_tokenizer, "embed": embed, "classify": classify, "generate": generate, "chat": chat,
    "templates": templates, "tools": tools, "spans": spans, "entities": entities, "answers": answers,
}

json.dump(COMMANDS[sys.argv[1]](sys.argv[2], json.load(sys.stdin)), sys.stdout)
