"""Writes a tiny model of each family that has experts, a recurrence, shared caches or other media, and of their peers.

usage: python make_recent.py (it needs what make_families.py does)
"""

import json
import shutil
from typing import Any

import torch
import transformers
from make_cases import TEXTS, randomized, write_lines
from make_families import HERE, INPUTS, SMALL, TEMPLATE, classifier, decoder, embedder, save, short, small_tokenizer
from make_families import write_continuations
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

Settings = dict[str, Any]

GROUPED: Settings = SMALL | {"num_key_value_heads": 1}
EXPERTS: Settings = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 12}
QWEN35: Settings = GROUPED | {
    "num_hidden_layers": 3, "layer_types": ["linear_attention", "full_attention", "linear_attention"], "head_dim": 16,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 6, "linear_value_head_dim": 5,
    "rope_parameters": {"rope_theta": 1e4, "partial_rotary_factor": 0.5, "mrope_section": [2, 1, 1]},
}
GEMMA4: Settings = GROUPED | {
    "num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2, "sliding_window": 8,
    "head_dim": 8, "global_head_dim": 16, "num_kv_shared_layers": 2, "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 6, "vocab_size_per_layer_input": 80, "final_logit_softcapping": 5.0,
}
DEBERTA: Settings = SMALL | {
    "relative_attention": True, "pos_att_type": "p2c|c2p", "position_biased_input": False, "share_att_key": True,
    "position_buckets": 8, "max_relative_positions": 24, "norm_rel_ebd": "layer_norm", "pooler_hidden_size": 16,
}
TOWER: Settings = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
JUDGING = (
    '<s>{{ messages | selectattr("role", "eq", "system") | map(attribute="content") | first | default("a tab") }}'
    '{% for m in messages if m.role in ["query", "document"] %} {{ m.role[0] }}: {{ m.content }}{% endfor %}'
    "</s><s>time"
)


def qwen_tokenizer(kind: type) -> transformers.PreTrainedTokenizerFast:
    """Returns one with few tokens, from which the class builds its own stages."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(vocab_size=79, special_tokens=["<|endoftext|>"])
    tokenizer.train_from_iterator([*TEXTS[:2], "yes no", "no", "yes"] * 2 + ["yes", "no"] * 9, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return kind(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]])


def deberta_tokenizer() -> transformers.PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer, tokenizer.decoder = normalizers.NFC(), decoders.Metaspace()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]
    trainer = trainers.UnigramTrainer(vocab_size=70, special_tokens=special, unk_token="[UNK]")
    tokenizer.train_from_iterator(TEXTS[:2], trainer)
    pieces = json.loads(tokenizer.to_str())["model"]["vocab"]
    return transformers.DebertaV2Tokenizer(vocab=[tuple(piece) for piece in pieces])


def with_media(
    name: str, kind: str, tokenizer: transformers.PreTrainedTokenizerFast, text_config: Settings, **settings: object
) -> None:
    """The last token stands for an image."""
    folder = HERE / name
    shutil.rmtree(folder, ignore_errors=True)
    text_config |= {"vocab_size": len(tokenizer) + 1, "pad_token_id": tokenizer.pad_token_id}
    text_config |= {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = transformers.AutoConfig.for_model(kind, image_token_id=len(tokenizer), text_config=text_config, **settings)
    randomized(transformers.AutoModelForImageTextToText.from_config(config)).bfloat16().save_pretrained(folder)
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    write_continuations(folder, transformers.AutoModelForImageTextToText)


def scale_blocks(name: str) -> None:
    """Gemma 4's factors are buffers, which start at 1."""
    path = HERE / name / "model.safetensors"
    tensors = load_file(path)
    for key in tensors:
        if key.endswith("layer_scalar"):
            tensors[key] = (0.5 + torch.rand(1)).bfloat16()
    save_file(tensors, path, {"format": "pt"})
    write_continuations(HERE / name, transformers.AutoModelForCausalLM)


def reranker(name: str) -> None:
    tokenizer = qwen_tokenizer(transformers.Qwen2Tokenizer)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<s>", "</s>"]})
    tokenizer.chat_template = JUDGING
    tokenizer.model_max_length = 90
    folder = save(name, transformers.AutoModelForCausalLM, "qwen3", tokenizer, **GROUPED, head_dim=12)
    prompts: Settings = {"prompts": {"query": "Once were"}, "default_prompt_name": "query"}
    CrossEncoder(str(folder), **prompts).save(str(folder), create_model_card=False)
    model = CrossEncoder(str(folder), model_kwargs={"dtype": torch.float32}, activation_fn=torch.nn.Identity())
    scores = [model.predict([(TEXTS[0], text)], convert_to_tensor=True) for text in INPUTS]
    lines: list[dict[str, object]] = [
        {"prompt": TEXTS[0], "text": text, "logits": short(score)}
        for text, score in zip(INPUTS, scores)
        if "</s>" not in text  # which packmul keeps as text
    ]
    write_lines(folder / "expected.jsonl", lines)


def decoders_of_text() -> None:
    yarn = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 64}
    long_rope = {"rope_type": "longrope", "short_factor": [1.0, 1.5, 2.0], "long_factor": [2.0, 5.0, 9.0]}
    window: Settings = {"use_sliding_window": True, "sliding_window": 8}
    decoder("smollm3", "smollm3", **GROUPED, **window, no_rope_layer_interval=2, rope_parameters=yarn)
    phi: Settings = {"partial_rotary_factor": 0.75, "original_max_position_embeddings": 20, "tie_word_embeddings": True}
    decoder("phi4-mini", "phi3", **GROUPED, **phi, rope_parameters=long_rope)
    sparse: Settings = GROUPED | EXPERTS | {"num_hidden_layers": 3, "mlp_only_layers": [1], "norm_topk_prob": True}
    decoder("qwen3-moe", "qwen3_moe", qwen_tokenizer(transformers.Qwen2Tokenizer), **sparse, head_dim=12)
    mixture: Settings = QWEN35 | EXPERTS | {"shared_expert_intermediate_size": 12, "attention_bias": True}
    decoder("qwen3.5-moe", "qwen3_5_moe_text", qwen_tokenizer(transformers.Qwen3_5Tokenizer), **mixture)
    larger: Settings = GEMMA4 | {
        "num_hidden_layers": 2, "layer_types": GEMMA4["layer_types"][:2], "num_key_value_heads": 2,
        "num_kv_shared_layers": 0, "hidden_size_per_layer_input": 0, "attention_k_eq_v": True,
        "num_global_key_value_heads": 1, "enable_moe_block": True, "num_experts": 5, "top_k_experts": 2,
        "moe_intermediate_size": 12,
    }
    decoder("gemma4-moe", "gemma4_text", **larger)
    scale_blocks("gemma4-moe")


def decoders_with_media() -> None:
    qwen_tower: Settings = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "patch_size": 2}
    qwen_tower |= {"out_hidden_size": 16, "num_position_embeddings": 4}
    tokenizer = qwen_tokenizer(transformers.Qwen3_5Tokenizer)
    with_media("qwen3.5", "qwen3_5", tokenizer, text_config=dict(QWEN35), vision_config=qwen_tower)
    gemma3: Settings = GROUPED | {"sliding_window": 8, "sliding_window_pattern": 2, "head_dim": 12}
    siglip: Settings = TOWER | {"image_size": 4, "patch_size": 2, "vision_use_head": False}
    tokenizer = small_tokenizer("decoder")
    with_media("gemma3-media", "gemma3", tokenizer, text_config=gemma3, vision_config=siglip, mm_tokens_per_image=4)
    tower: Settings = TOWER | {"num_key_value_heads": 1, "head_dim": 8, "patch_size": 2, "position_embedding_size": 4}
    text: Settings = GEMMA4 | {"vocab_size_per_layer_input": len(tokenizer) + 1}
    with_media("gemma4", "gemma4", tokenizer, text_config=text, vision_config=tower)
    scale_blocks("gemma4")


def encoders() -> None:
    linear = {"rope_type": "linear", "rope_theta": 400.0, "factor": 4 ** (2 / 8)}
    embedder("gte", "gte", None, {}, **SMALL, rope_parameters=linear)
    classifier("gte-reranker", "gte", 1, **SMALL, type_vocab_size=0)
    classifier("deberta-reranker", "deberta-v2", 1, deberta_tokenizer(), **DEBERTA)
    apart: Settings = {"share_att_key": False, "position_buckets": -1, "position_biased_input": True}
    embedder("deberta", "deberta-v2", None, {}, **(DEBERTA | apart), type_vocab_size=1)
    reranker("qwen3-reranker")
    tokenizer = qwen_tokenizer(transformers.Qwen3_5Tokenizer)
    tokenizer.chat_template = TEMPLATE
    classifier("qwen3.5-classifier", "qwen3_5_text", 3, tokenizer, **QWEN35)
    tokenizer = small_tokenizer("encoder")
    tokenizer.pad_token = tokenizer.eos_token  # which ends each text, and which pooling must pass over
    classifier("gpt2-classifier", "gpt2", 2, tokenizer, n_embd=16, n_layer=2, n_head=2, n_positions=256)


if __name__ == "__main__":
    torch.manual_seed(2)
    torch.set_grad_enabled(False)
    decoders_of_text()
    decoders_with_media()
    encoders()
