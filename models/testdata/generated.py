"""Saves models with generated weights, and gives what transformers makes of some tokens with each, in float32.

usage: generated.py FOLDER sizes|settings [MOST] > CASES.json

With "sizes" they have the widths of published models, and a few blocks. With "settings" they are tiny, and vary.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers

Settings = dict[str, Any]
Choice = TypeVar("Choice")

VOCABULARY = 512
SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
ENCODERS = ["gte", "deberta-v2"]


def sizes(width: int, hidden: int, heads: int, kv_heads: int, blocks: int = 2, **others: object) -> Settings:
    shape = {"hidden_size": width, "intermediate_size": hidden, "num_hidden_layers": blocks}
    return shape | {"num_attention_heads": heads, "num_key_value_heads": kv_heads} | others


DEBERTA: Settings = {
    "relative_attention": True, "pos_att_type": "p2c|c2p", "position_biased_input": False, "share_att_key": True,
    "position_buckets": 256, "norm_rel_ebd": "layer_norm",
}
QWEN35: Settings = {"layer_types": [LINEAR, LINEAR, FULL], "rope_parameters": {"rope_theta": 1e7}}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 48, "long_factor": [1.0 + i for i in range(48)]}
PUBLISHED: dict[str, tuple[str, Settings]] = {
    "Qwen3.5-0.8B": ("qwen3_5_text", sizes(1024, 3584, 8, 2, 3, linear_num_value_heads=16, **QWEN35)),
    "deberta-v3-base": ("deberta-v2", sizes(768, 3072, 12, 12, **DEBERTA)),
    "gte-multilingual-base": ("gte", sizes(768, 3072, 12, 12)),
    "gemma-4-E2B": ("gemma4_text", sizes(
        1536, 6144, 8, 1, 4, layer_types=[SLIDING, FULL] * 2, num_kv_shared_layers=2, use_double_wide_mlp=True,
        final_logit_softcapping=30.0, vocab_size_per_layer_input=VOCABULARY)),
    "gemma-3-4b": ("gemma3_text", sizes(2560, 10240, 8, 4, layer_types=[SLIDING, FULL], sliding_window=1024)),
    "SmolLM3-3B": ("smollm3", sizes(2048, 11008, 16, 4, no_rope_layers=[1, 0])),
    "Phi-4-mini": ("phi3", sizes(
        3072, 8192, 24, 8, partial_rotary_factor=0.75, rope_parameters=LONG_ROPE, max_position_embeddings=131072)),
    "Qwen3-Reranker-0.6B": ("qwen3", sizes(1024, 3072, 16, 8, head_dim=128)),
    "Qwen3-30B-A3B": ("qwen3_moe", sizes(2048, 6144, 32, 4, head_dim=128, norm_topk_prob=True)),
    "Qwen3.5-35B-A3B": ("qwen3_5_moe_text", sizes(2048, 512, 16, 2, **(QWEN35 | {"layer_types": [LINEAR, FULL]}))),
    "gemma-4-26B-A4B": ("gemma4_text", sizes(
        2816, 2112, 16, 8, layer_types=[SLIDING, FULL], sliding_window=1024, hidden_size_per_layer_input=0,
        attention_k_eq_v=True, num_global_key_value_heads=2, enable_moe_block=True, num_experts=128, top_k_experts=8,
        moe_intermediate_size=704, final_logit_softcapping=30.0)),
}


class Chooser(random.Random):
    """Picks the settings of a tiny model."""

    def one(self, *choices: Choice) -> Choice:
        return self.choice(choices)

    def either(self) -> bool:
        return self.random() < 0.5

    def rope(self, pairs: int) -> Settings:
        yarn: Settings = {"rope_type": "yarn", "factor": self.one(2.0, 4.0), "original_max_position_embeddings": 128}
        yarn |= self.one({}, {"beta_fast": 8.0, "beta_slow": 2.0, "truncate": False}, {"attention_factor": 1.3},
                         {"mscale": 0.7, "mscale_all_dim": 1.2})
        factors = {key: [self.uniform(1, 3) for _ in range(pairs)] for key in ["short_factor", "long_factor"]}
        long_rope = {"rope_type": "longrope", "original_max_position_embeddings": self.one(100, 400)} | factors
        scaling: Settings = self.one({"rope_type": "default"}, {"rope_type": "linear", "factor": 3.0}, yarn, long_rope)
        return scaling | {"rope_theta": self.one(100.0, 1e4)}

    def experts(self) -> Settings:
        count = self.one(2, 7, 20)
        chosen = self.randint(1, min(count, 5))
        return {"num_experts": count, "num_experts_per_tok": chosen, "moe_intermediate_size": self.one(8, 20, 32)}

    def qwen35(self, blocks: int) -> Settings:
        key_heads, share = self.one(1, 2, 3), self.one(0.25, 0.5, 1.0)
        return {
            "layer_types": [self.one(LINEAR, LINEAR, FULL) for _ in range(blocks)], "head_dim": 16,
            "linear_num_key_heads": key_heads, "linear_num_value_heads": key_heads * self.one(1, 2, 3),
            "linear_key_head_dim": self.one(3, 16, 40), "linear_value_head_dim": self.one(5, 32, 48),
            "linear_conv_kernel_dim": self.one(2, 4, 5),
            "rope_parameters": self.rope(int(8 * share)) | {"partial_rotary_factor": share},
        }

    def gemma4(self, blocks: int, has_extras: bool) -> Settings:
        kinds = [SLIDING, FULL] + [self.one(SLIDING, FULL) for _ in range(blocks - 2)]
        turned = {"rope_type": "proportional", "rope_theta": 1e4, "partial_rotary_factor": self.one(0.25, 0.6)}
        settings = {
            "layer_types": [*kinds[:-1], FULL], "sliding_window": self.one(3, 40, 270), "head_dim": self.one(8, 12),
            "global_head_dim": self.one(8, 20), "num_kv_shared_layers": self.randint(0, blocks - 2),
            "use_double_wide_mlp": self.either(), "attention_k_eq_v": self.either(), "num_global_key_value_heads": 1,
            "final_logit_softcapping": self.one(None, 3.0),
            "use_bidirectional_attention": self.one(None, "vision", "vision", "all"),
            "rope_parameters": {SLIDING: {"rope_type": "default", "rope_theta": 500.0}, FULL: turned},
        }
        if has_extras:
            mixture = self.experts()
            mixture["top_k_experts"] = mixture.pop("num_experts_per_tok")
            settings |= mixture | {"enable_moe_block": self.either(), "hidden_size_per_layer_input": self.one(0, 6, 16)}
            settings["vocab_size_per_layer_input"] = VOCABULARY
        return settings

    def deberta(self) -> Settings:
        return {
            "relative_attention": self.one(True, True, False), "pos_att_type": self.one("p2c|c2p", ["c2p"], ["p2c"]),
            "position_biased_input": self.either(), "share_att_key": self.either(), "type_vocab_size": self.one(0, 2),
            "position_buckets": self.one(-1, 9, 64), "max_relative_positions": self.one(-1, 100),
            "norm_rel_ebd": self.one("none", "layer_norm"),
        }

    def settings(self, kind: str) -> Settings:
        blocks, window = self.randint(2, 5), {"use_sliding_window": self.either(), "sliding_window": self.one(5, 260)}
        own = sizes(32, self.one(24, 33), 4, self.one(1, 2, 4), blocks, max_position_embeddings=512)
        if kind in ENCODERS:
            return own | (self.deberta() if kind == "deberta-v2" else {"rope_parameters": self.rope(4)})
        own |= {"tie_word_embeddings": self.either(), "attention_bias": kind != "phi3" and self.either()}
        if kind == "phi3":
            share = self.one(0.5, 0.75, 1.0)
            factors = {key: [self.uniform(1, 3) for _ in range(int(4 * share))] for key in ["short_factor", "long_factor"]}
            own |= {"partial_rotary_factor": share, "original_max_position_embeddings": self.one(100, 400)}
            return own | {"rope_parameters": factors | {"rope_type": "longrope"}}
        if kind.startswith("qwen3_5"):
            mixture = self.experts() | {"shared_expert_intermediate_size": 12} if "moe" in kind else {}
            return own | self.qwen35(blocks) | mixture
        if kind.startswith("gemma4"):
            return own | self.gemma4(blocks, kind == "gemma4_text")
        if kind == "gemma3_text":
            own |= {"head_dim": 8, "sliding_window": 9, "sliding_window_pattern": 2, "final_logit_softcapping": 2.0}
            return own | {"rope_parameters": {FULL: self.rope(4), SLIDING: {"rope_type": "default"}}}
        own |= window | {"rope_parameters": self.rope(4)}
        if kind == "smollm3":
            return own | {"no_rope_layers": [self.one(0, 1) for _ in range(blocks)], "mlp_bias": self.either()}
        sparse = {"decoder_sparse_step": self.one(1, 2), "mlp_only_layers": self.one([], [1])}
        return own | self.experts() | sparse | {"norm_topk_prob": self.either()}


def varied() -> dict[str, tuple[str, Settings]]:
    kinds = ["qwen3_5_text", "gemma4_text", "qwen3_moe", "deberta-v2", "smollm3", "phi3", "qwen3_5_moe_text"]
    kinds += ["gemma3_text", "gemma4_unified_text", "gte"]
    return {f"{kind}-{seed}": (kind, Chooser(seed).settings(kind)) for seed in range(12) for kind in kinds}


def case(folder: Path, kind: str, settings: Settings, count: int) -> dict[str, object]:
    """Returns the results of a few of the tokens."""
    ids = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, **ids, **settings)
    auto = transformers.AutoModel if kind in ENCODERS else transformers.AutoModelForCausalLM
    model = auto.from_config(config, dtype=torch.bfloat16)
    for name, values in model.state_dict().items():
        if values.ndim == 1:  # gains and biases
            values += 0.1 * torch.randn_like(values)
        elif config.hidden_size < 100 or "conv1d" in name:  # the usual deviation suits only wide layers
            values.normal_(0, 0.15)
    model.save_pretrained(folder, save_original_format=count % 2 == 0)
    del model
    model = auto.from_pretrained(folder, dtype=torch.float32)
    tokens = torch.randint(3, VOCABULARY, (1, count))
    results = model(tokens, use_cache=False)[0][0]
    rows = [0, 1, count // 2, count - 2, count - 1]
    return {"name": folder.name, "tokens": tokens[0].tolist(), "rows": rows, "results": results[rows].tolist()}


def main() -> None:
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    chosen, count = (PUBLISHED, 530) if sys.argv[2] == "sizes" else (varied(), 300)
    most = int(sys.argv[3]) if len(sys.argv) > 3 else len(chosen)
    cases = []
    for i, (name, (kind, settings)) in enumerate(list(chosen.items())[:most]):
        cases.append(case(Path(sys.argv[1]) / name, kind, settings, count + i // 10 % 2))
    json.dump(cases, sys.stdout)


if __name__ == "__main__":
    main()
