"""Writes the tiny models beside this file, with what transformers and tokenizers make of them.

usage: python make_cases.py (it needs torch, transformers and gguf)
"""

import json
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

HERE = Path(__file__).parent
TEXTS = [
    "Once upon a time, the layer's weights were packed once.",
    "  two spaces,\ta tab\n\n and 1234567 DON'T  ",
    "Cafe\u0301 İstanbul ΟΔΟΣ 東京 🦙🦙\u00a0\u200b!",
    "x<think> y <|end|>z [MASK] </s>a",
]
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 128}


def byte_level(digits: str, ignore_merges: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    split = pre_tokenizers.Split(Regex(WORDS % digits), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.train_from_iterator(TEXTS[:2], trainers.BpeTrainer(vocab_size=300, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()))
    return tokenizer


def metaspace() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
    tokenizer.train_from_iterator(TEXTS[:2], trainers.BpeTrainer(vocab_size=70, special_tokens=["<unk>", "</s>"]))
    tokenizer.add_tokens([AddedToken("<think>", lstrip=True, rstrip=True)])
    return tokenizer


def randomized(model: transformers.PreTrainedModel) -> transformers.PreTrainedModel:
    """Gives biases and gains values too, all exact in bfloat16."""
    for name, parameter in model.named_parameters():
        is_gain = "norm" in name.lower() and name.endswith("weight")
        parameter.data = (is_gain + 0.4 * torch.randn_like(parameter)).bfloat16().float()
    return model.eval()


def write_lines(path: Path, lines: list[dict[str, object]]) -> None:
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def continuations(model: transformers.PreTrainedModel, tokenizer: Tokenizer, texts: list[str]) -> list[dict[str, object]]:
    lines: list[dict[str, object]] = []
    for text in texts:
        prompt = tokenizer.encode(text).ids
        ids = list(prompt)
        while len(ids) < len(prompt) + 12 and (len(ids) == len(prompt) or ids[-1] != model.config.eos_token_id):
            best = model(torch.tensor([ids])).logits[0, -1].topk(2)
            assert best.values[0] - best.values[1] > 2e-4, "choose another seed"
            ids.append(int(best.indices[0]))
        lines.append({"prompt": text, "prompt_ids": prompt, "ids": ids[len(prompt):]})
    return lines


def decoder(name: str, config: transformers.PretrainedConfig, tokenizer: Tokenizer) -> None:
    model = randomized(transformers.AutoModelForCausalLM.from_config(config))
    lines = continuations(model, tokenizer, TEXTS)
    model.bfloat16().save_pretrained(HERE / name, max_shard_size="12KB")
    tokenizer.save(str(HERE / name / "tokenizer.json"), pretty=False)
    write_lines(HERE / name / "expected.jsonl", lines)


def llama3_gguf() -> None:
    tokenizer = byte_level("{1,3}", ignore_merges=True)
    words = tokenizer.get_vocab_size()
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|eot_id|>"])
    tokenizer.post_processor = processors.TemplateProcessing("<|begin_of_text|> $A", special_tokens=[("<|begin_of_text|>", words)])
    rope = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
            "original_max_position_embeddings": 32}
    config = transformers.LlamaConfig(**SIZES, vocab_size=words + 2, num_key_value_heads=1, rope_parameters=rope, eos_token_id=words + 1)
    model = randomized(transformers.LlamaForCausalLM(config))
    (HERE / "llama3-gguf").mkdir(exist_ok=True)
    write_lines(HERE / "llama3-gguf" / "expected.jsonl", continuations(model, tokenizer, TEXTS))

    writer = gguf.GGUFWriter(HERE / "llama3-gguf" / "model.gguf", "llama")
    sizes = {"block_count": 2, "context_length": 128, "embedding_length": 16, "feed_forward_length": 24,
             "attention.head_count": 2, "attention.head_count_kv": 1}
    for key, size in sizes.items():
        writer.add_uint32("llama." + key, size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(100.0)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list([tokenizer.id_to_token(i) for i in range(words + 2)])
    writer.add_token_types([gguf.TokenType.NORMAL] * words + [gguf.TokenType.CONTROL] * 2)
    writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]])
    writer.add_bos_token_id(words)
    writer.add_eos_token_id(words)
    writer.add_tensor("rope_freqs.weight", (100.0 ** -(np.arange(4) / 4) / model.model.rotary_emb.inv_freq.numpy()).astype(np.float32))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    for name, values in model.state_dict().items():
        if "q_proj" in name or "k_proj" in name:  # a GGUF has each head's pairs adjacent
            values = values.reshape(-1, 2, 4, 16).transpose(1, 2).reshape(-1, 16)
        writer.add_tensor(names.get_name(name, [".weight"]), values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


def first_token_bert() -> None:
    folder, longest = HERE / "bert-first-token", 20
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.train_from_iterator(TEXTS, trainers.WordPieceTrainer(vocab_size=100, special_tokens=["[UNK]", "[CLS]", "[SEP]", "[MASK]"]))
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    model = randomized(transformers.BertModel(transformers.BertConfig(**SIZES, vocab_size=tokenizer.get_vocab_size(), hidden_act="gelu_new")))
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "1_Pooling").mkdir(exist_ok=True)
    write_lines(folder / "1_Pooling" / "config.json", [{"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}])
    write_lines(folder / "sentence_bert_config.json", [{"max_seq_length": longest}])
    modules = [{"type": "sentence_transformers.models." + kind, "path": path} for kind, path in [("Transformer", ""), ("Pooling", "1_Pooling")]]
    (folder / "modules.json").write_text(json.dumps(modules))
    tokenizer.enable_truncation(longest)
    texts = [text.replace("\n", " ") for text in [*TEXTS, "", "unknown ж"]]
    embeddings = [model(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state[0, 0].tolist() for text in texts]
    write_lines(folder / "expected.jsonl", [{"text": text, "embedding": embedding} for text, embedding in zip(texts, embeddings)])


def main() -> None:
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    qwen = byte_level("", ignore_merges=False)
    qwen.normalizer = normalizers.NFC()
    qwen.add_special_tokens(["<|end|>"])
    size = qwen.get_vocab_size()
    decoder("qwen2", transformers.Qwen2Config(**SIZES, vocab_size=size + 3, num_key_value_heads=1, eos_token_id=size - 1), qwen)
    marked = metaspace()
    biased = transformers.LlamaConfig(**SIZES, vocab_size=marked.get_vocab_size(), attention_bias=True, mlp_bias=True, eos_token_id=1)
    decoder("llama-biased", biased, marked)
    llama3_gguf()
    first_token_bert()


if __name__ == "__main__":
    main()
