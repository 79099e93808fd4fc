"""Writes tiny models with heads for entities, answers and entailment, with what transformers makes of them.

usage: python make_heads.py (it needs what make_families.py does)
"""

import json

import heads
import torch
import transformers
from make_cases import TEXTS
from make_families import HERE, LONG, SMALL, save, small_tokenizer

DISTIL = {"dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 2}
MODERN = SMALL | {"local_attention": 8, "global_attn_every_n_layers": 2, "cls_token_id": 0, "sep_token_id": 2}
FAMILIES = {"bert": SMALL, "roberta": SMALL, "distilbert": DISTIL, "mpnet": SMALL, "modernbert": MODERN, "nomic_bert": SMALL}
TAGS = dict(enumerate(["O", "B-PER", "I-PER", "I-LOC"]))


def make(name: str, auto: type, kind: str, **settings: object) -> str:
    words = small_tokenizer("typed" if kind == "bert" else "encoder")
    words.model_max_length = 100
    return str(save(f"heads/{name}", auto, kind, words, **FAMILIES[kind], **settings))


def write(folder: str, expected: dict[str, object]) -> None:
    (HERE / folder / "expected.json").write_text(json.dumps(expected) + "\n")


def main() -> None:
    torch.manual_seed(2)
    torch.set_grad_enabled(False)
    for kind in FAMILIES:
        folder = make(f"{kind}-entities", transformers.AutoModelForTokenClassification, kind, id2label=TAGS)
        write(folder, {"texts": TEXTS, "entities": heads.entities(folder, TEXTS)})
        if kind != "nomic_bert":
            folder = make(f"{kind}-answers", transformers.AutoModelForQuestionAnswering, kind)
            texts = [LONG, "a time", "the weights"]
            write(folder, {"texts": texts, "answers": heads.answers(folder, texts)})
    relations = ["contradiction", "neutral", "entailment"]
    names = {"id2label": dict(enumerate(relations)), "label2id": {label: i for i, label in enumerate(relations)}}
    folder = make("bert-entailment", transformers.AutoModelForSequenceClassification, "bert", **names)
    judge, labels = transformers.pipeline("zero-shot-classification", folder, dtype=torch.float32), ["time", "a tab", "weights"]
    verdicts = [judge(TEXTS[0], labels, multi_label=apart) for apart in [False, True]]
    scores = [[verdict["scores"][verdict["labels"].index(label)] for label in labels] for verdict in verdicts]
    states = judge.model.bert(**judge.tokenizer(TEXTS[0], return_tensors="pt")).last_hidden_state[0]
    write(folder, {"texts": TEXTS[:1], "labels": labels, "scores": scores, "states": states.tolist()})


main()
