"""Writes a tiny model of each family beside this file, with what transformers and sentence-transformers make of it.

usage: python make_families.py (it needs torch, transformers, sentence-transformers and gguf)
"""

import json
import shutil
from pathlib import Path

import gguf
import torch
import transformers
from make_cases import SIZES, TEXTS, byte_level, randomized, write_lines
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

HERE = Path(__file__).parent
LONG = " ".join(TEXTS[:2] * 3)  # past every window here, and past MPNet's exact buckets
INPUTS = [*TEXTS, "", "a <pad> b", LONG]
SMALL = SIZES | {"max_position_embeddings": 256}
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}{% if add_generation_prompt %}<s>assistant\n{% endif %}"


def small_tokenizer(kind: str) -> transformers.PreTrainedTokenizerFast:
    """Returns a tokenizer of so few tokens that a line of logits is short."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.train_from_iterator(TEXTS[:2], trainers.BpeTrainer(vocab_size=80, special_tokens=["<s>", "<pad>", "</s>", "<unk>"]))
    single, pair = {"decoder": ("<s> $A", None), "typed": ("<s> $A </s>", "<s> $A </s> $B:1 </s>:1")}.get(kind, ("<s> $A </s>", "<s> $A </s> $B </s>"))
    tokenizer.post_processor = processors.TemplateProcessing(single, pair, special_tokens=[("<s>", 0), ("</s>", 2)])
    inputs = ["input_ids", "attention_mask"] + (["token_type_ids"] if kind == "typed" else [])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", pad_token="<pad>", model_input_names=inputs)


def qwen_tokenizer() -> transformers.PreTrainedTokenizerFast:
    tokenizer = byte_level("", ignore_merges=False)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|endoftext|>", pad_token="<|endoftext|>")


def save(name: str, auto: type, kind: str, tokenizer: transformers.PreTrainedTokenizerFast, **settings: object) -> Path:
    folder = HERE / name
    shutil.rmtree(folder, ignore_errors=True)
    ids = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id, "bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = transformers.AutoConfig.for_model(kind, **ids, **settings)
    randomized(auto.from_config(config)).bfloat16().save_pretrained(folder)  # type: ignore[attr-defined]
    tokenizer.save_pretrained(folder)
    return folder


def short(values: torch.Tensor) -> list[float]:
    return [float(f"{value:.7g}") for value in values.tolist()]


def decoder(name: str, kind: str, tokenizer: transformers.PreTrainedTokenizerFast | None = None, **settings: object) -> None:
    tokenizer = tokenizer or small_tokenizer("decoder")
    tokenizer.chat_template = TEMPLATE
    folder = save(name, transformers.AutoModelForCausalLM, kind, tokenizer, **settings)
    write_continuations(folder, transformers.AutoModelForCausalLM)


def write_continuations(folder: Path, auto: type) -> None:
    model = auto.from_pretrained(folder, dtype=torch.float32)  # type: ignore[attr-defined]
    lines: list[dict[str, object]] = []
    for text in [TEXTS[0], LONG]:
        prompt = transformers.AutoTokenizer.from_pretrained(folder)(text)["input_ids"]
        ids, log_probs = list(prompt), []
        for _ in range(12):
            best = model(torch.tensor([ids])).logits[0, -1].log_softmax(0).topk(2)
            assert best.values[0] - best.values[1] > 1e-3, "choose another seed"
            ids.append(int(best.indices[0]))
            log_probs.append(best.values[0])
        logits = model(torch.tensor([prompt])).logits[0, -1]
        lines.append({"prompt": text, "prompt_ids": prompt, "ids": ids[len(prompt):], "log_probs": short(torch.stack(log_probs)), "logits": short(logits)})
    write_lines(folder / "expected.jsonl", lines)


def as_gguf(name: str, kind: str) -> None:
    source, folder = HERE / name, HERE / f"{kind}-gguf"
    folder.mkdir(exist_ok=True)
    shutil.copy(source / "expected.jsonl", folder)
    model, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32), Tokenizer.from_file(str(source / "tokenizer.json"))
    config, count = model.config, tokenizer.get_vocab_size()
    writer = gguf.GGUFWriter(folder / "model.gguf", kind)
    sizes = {"block_count": 2, "context_length": 256, "embedding_length": 16, "feed_forward_length": 24,
             "attention.head_count": 2, "attention.head_count_kv": 1, "attention.key_length": getattr(config, "head_dim", 8)}
    for key, size in sizes.items():
        writer.add_uint32(f"{kind}.{key}", size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([tokenizer.id_to_token(i) for i in range(count)])
    writer.add_token_types([gguf.TokenType.NORMAL] * (count - 1) + [gguf.TokenType.CONTROL])
    writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]])
    writer.add_eos_token_id(count - 1)
    writer.add_chat_template(TEMPLATE)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind.upper()], 2)
    for tensor, values in model.named_parameters():
        writer.add_tensor(names.get_name(tensor, [".weight", ".bias"]), values.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


def embedder(name: str, kind: str, after: list[torch.nn.Module] | None, own: dict[str, object], **settings: object) -> None:
    """With no modules after the transformer, it leaves a plain transformers folder."""
    folder = save(name, transformers.AutoModel, kind, small_tokenizer("encoder"), **settings)
    if after:
        first = modules.Transformer(str(folder), max_seq_length=100)
        SentenceTransformer(modules=[first, *after], **own).save(str(folder), create_model_card=False)
    model = SentenceTransformer(str(folder), model_kwargs={"dtype": torch.float32})
    ways = {"embedding": model.encode, "query": model.encode_query, "document": model.encode_document}
    write_lines(folder / "expected.jsonl", [{"text": text} | {key: short(way(text, convert_to_tensor=True)) for key, way in ways.items()} for text in INPUTS])


def classifier(name: str, kind: str, labels: int, tokenizer: transformers.PreTrainedTokenizerFast | None = None,
               **settings: object) -> None:
    """A model with one label gets pairs, of which the first text is the query."""
    tokenizer = tokenizer or small_tokenizer("typed" if kind == "bert" else "encoder")
    tokenizer.model_max_length = 60
    folder = save(name, transformers.AutoModelForSequenceClassification, kind, tokenizer, num_labels=labels, **settings)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = [text for text in INPUTS if tokenizer(text)["input_ids"]]
    texts = [([TEXTS[0]], [text]) if labels == 1 else ([text],) for text in inputs]
    logits = [model(**tokenizer(*text, truncation=True, return_tensors="pt")).logits[0] for text in texts]
    write_lines(folder / "expected.jsonl", [{"prompt": TEXTS[0], "text": text, "logits": short(row)} for text, row in zip(inputs, logits)])


def main() -> None:
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    grouped = SMALL | {"num_key_value_heads": 1}
    mixed = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
    gemma = grouped | mixed | {"head_dim": 12, "query_pre_attn_scalar": 10}
    llama3 = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    long_rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0, 1.5, 2.0, 3.0], "long_factor": [4.0] * 4}
    scaled = {"full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6}, "sliding_attention": {"rope_type": "default", "rope_theta": 1e4}}
    decoder("llama", "llama", **grouped, rope_parameters=llama3, tie_word_embeddings=True)
    decoder("mistral", "mistral", **grouped, sliding_window=8)
    decoder("qwen2-window", "qwen2", qwen_tokenizer(), **grouped, sliding_window=8, use_sliding_window=True, max_window_layers=1)
    decoder("qwen2-full", "qwen2", qwen_tokenizer(), **grouped)
    decoder("qwen3-heads", "qwen3", qwen_tokenizer(), **grouped, head_dim=12, tie_word_embeddings=True)
    decoder("gemma3", "gemma3_text", **gemma, rope_parameters=scaled, tie_word_embeddings=False)
    decoder("phi3", "phi3", **grouped, sliding_window=8, partial_rotary_factor=0.5)
    decoder("phi3-longrope", "phi3", **(grouped | {"max_position_embeddings": 1024}), original_max_position_embeddings=256, rope_parameters=long_rope)
    decoder("gpt2", "gpt2", n_embd=16, n_layer=2, n_head=2, n_positions=256)
    as_gguf("qwen2-full", "qwen2")
    as_gguf("qwen3-heads", "qwen3")
    shutil.rmtree(HERE / "qwen2-full")

    prompts: dict[str, object] = {"prompts": {"query": "a time: ", "document": "once: ", "other": "tab "}}
    every = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
    distil = {"dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 2}
    modern = SMALL | {"local_attention": 8, "global_attn_every_n_layers": 2, "cls_token_id": 0, "sep_token_id": 2}
    dense = [modules.Dense(16, 24, bias=False, activation_function=torch.nn.Identity()), modules.Dense(24, 16)]
    embedder("bert-poolings", "bert", [modules.Pooling(16, every, include_prompt=False)], prompts | {"default_prompt_name": "other"}, **SMALL)
    embedder("roberta", "roberta", None, {}, **SMALL)
    embedder("xlm-roberta", "xlm-roberta", [modules.Pooling(16, "cls"), modules.Normalize()], {"truncate_dim": 8}, **SMALL, type_vocab_size=1)
    embedder("distilbert", "distilbert", None, {}, **distil)
    embedder("mpnet", "mpnet", None, {}, **SMALL)
    embedder("modernbert", "modernbert", [modules.Pooling(16, "cls")], {}, **modern)
    embedder("nomic-bert", "nomic_bert", [modules.Pooling(16, "mean")], prompts, **SMALL)
    embedder("qwen3-embedding", "qwen3", [modules.Pooling(16, "lasttoken"), modules.Normalize()], prompts, **grouped, head_dim=12)
    embedder("embedding-gemma", "gemma3_text", [modules.Pooling(16, "mean"), *dense, modules.Normalize()], prompts, **gemma, use_bidirectional_attention=True)
    classifier("bert-reranker", "bert", 1, **SMALL)
    classifier("roberta-reranker", "xlm-roberta", 1, **SMALL)
    classifier("mpnet-classifier", "mpnet", 2, **SMALL)
    classifier("distilbert-classifier", "distilbert", 3, **distil)
    classifier("modernbert-classifier", "modernbert", 2, **modern, classifier_pooling="mean", norm_bias=True, attention_bias=True, mlp_bias=True)


if __name__ == "__main__":
    main()
