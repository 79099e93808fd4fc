"""Writes models with the published widths of recent families and generated weights, as a folder and as a GGUF file."""

import shutil
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers
from transformers.initialization import no_init_weights

# The type in transformers, the architecture in GGUF, and the settings.
FAMILIES: dict[str, tuple[str, gguf.MODEL_ARCH, dict[str, Any]]] = {
    "qwen3.5": ("qwen3_5_text", gguf.MODEL_ARCH.QWEN35, {  # Qwen3.5-0.8B
        "hidden_size": 1024, "intermediate_size": 3584, "num_hidden_layers": 24, "num_attention_heads": 8,
        "num_key_value_heads": 2, "linear_num_value_heads": 16, "tie_word_embeddings": True,
    }),
    "qwen3-moe": ("qwen3_moe", gguf.MODEL_ARCH.QWEN3MOE, {  # 6 of Qwen3-30B-A3B's 48 blocks
        "num_hidden_layers": 6, "head_dim": 128, "norm_topk_prob": True,
    }),
}


def sizes_of(config: transformers.PreTrainedConfig) -> dict[str, int]:
    sizes = {
        "vocab_size": config.vocab_size,
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": config.head_dim,
        "attention.value_length": config.head_dim,
    }
    if config.model_type == "qwen3_moe":
        return sizes | {
            "expert_count": config.num_experts,
            "expert_used_count": config.num_experts_per_tok,
            "expert_feed_forward_length": config.moe_intermediate_size,
        }
    return sizes | {
        "rope.dimension_count": config.head_dim // 4,
        "full_attention_interval": 4,
        "ssm.conv_kernel": config.linear_conv_kernel_dim,
        "ssm.state_size": config.linear_key_head_dim,
        "ssm.group_count": config.linear_num_key_heads,
        "ssm.time_step_rank": config.linear_num_value_heads,
        "ssm.inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
    }


def as_llama_cpp_has(name: str, values: torch.Tensor, has_centred_norms: bool) -> dict[str, torch.Tensor]:
    if name.endswith("experts.gate_up_proj"):
        gate, up = values.chunk(2, 1)
        return {name.replace("gate_up", "gate") + ".weight": gate, name.replace("gate_up", "up") + ".weight": up}
    if name.endswith("experts.down_proj"):
        return {name + ".weight": values}
    if name.endswith("A_log"):
        return {name: -values.float().exp()}
    if name.endswith("dt_bias"):
        return {name.replace("dt_bias", "dt_proj.bias"): values}
    if has_centred_norms and name.endswith("norm.weight") and "linear_attn" not in name:
        return {name: values.float() + 1}
    return {name: values.squeeze()}


def write_gguf(model: transformers.PreTrainedModel, architecture: gguf.MODEL_ARCH, path: Path) -> None:
    config, prefix, partial = model.config, gguf.MODEL_ARCH_NAMES[architecture], path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, prefix)
    for key, size in sizes_of(config).items():
        writer.add_uint32(f"{prefix}.{key}", size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for own_name, own in model.named_parameters():
        for name, values in as_llama_cpp_has(own_name, own, architecture == gguf.MODEL_ARCH.QWEN35).items():
            stored = names.get_name(name, [".weight", ".bias"])
            if values.ndim == 1 or "conv1d" in name or "gate_inp" in stored:
                writer.add_tensor(stored, values.float().numpy())
            else:
                data = values.contiguous().view(torch.uint8).numpy()
                writer.add_tensor(stored, data, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.rename(path)


@torch.no_grad()
def generate(name: str, folder: Path, path: Path) -> None:
    kind, architecture, settings = FAMILIES[name]
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(kind, **settings)
    with no_init_weights():
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.tie_weights()
    for values in model.parameters():
        # Drawn in bfloat16, one in 200 would be exactly zero, which no trained layer has.
        for rows in values.view(-1, values.shape[-1]).split(1024) if values.ndim > 1 else []:
            rows.copy_(0.02 * torch.randn(rows.shape))
    model.save_pretrained(folder, max_shard_size="2GB")
    for file in ["tokenizer.json", "tokenizer_config.json"]:  # the benchmark reads no text
        shutil.copy(Path("models/testdata") / name / file, folder)
    write_gguf(model, architecture, path)
