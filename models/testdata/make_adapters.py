"""Writes LoRA adapters for some of the tiny models, with what peft makes of them. Run it in this folder."""

import json
import shutil
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

TEXT = "once upon a time"
ADAPTERS = {
    "llama": LoraConfig(
        r=2, lora_alpha=3, use_rslora=True, target_modules=["q_proj", "down_proj", "embed_tokens"],
        rank_pattern={"down_proj": 4}, alpha_pattern={"layers.1.self_attn.q_proj": 9},
    ),
    "gemma3": LoraConfig(r=2, lora_alpha=2, target_modules=r".*\.(v_proj|up_proj)|lm_head"),
    "gpt2": LoraConfig(r=1, lora_alpha=2, target_modules=["c_attn", "c_proj"], layers_to_transform=[1], bias="all"),
    "distilbert-classifier": LoraConfig(r=2, lora_alpha=4, target_modules=["v_lin"], task_type="SEQ_CLS"),
}

for name, config in ADAPTERS.items():
    torch.manual_seed(1)
    kind = AutoModelForSequenceClassification if "classifier" in name else AutoModelForCausalLM
    model = get_peft_model(kind.from_pretrained(name, dtype="float32"), config).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.2 * torch.randn_like(parameter)
    folder = Path("adapters") / name
    shutil.rmtree(folder, ignore_errors=True)
    model.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink()
    ids = AutoTokenizer.from_pretrained(name)(TEXT)["input_ids"]
    logits = model(input_ids=torch.tensor([ids])).logits[0]
    if "classifier" in name:
        line = {"text": TEXT, "logits": logits.tolist()}
    else:
        best = logits[-1].log_softmax(0).max(0)
        line = {"prompt_ids": ids, "ids": [int(best.indices)], "log_probs": [float(best.values)]}
    (folder / "expected.jsonl").write_text(json.dumps(line) + "\n")
