"""What transformers makes of models that point into a text. Places are bytes of UTF-8."""

from typing import Any

import torch
import transformers

WINDOW, OVERLAP, LONGEST_ANSWER = 384, 128, 15


def in_bytes(text: str, start: int, end: int) -> dict[str, int]:
    return {"start": len(text[:start].encode()), "end": len(text[:end].encode())}


class WordTagger(transformers.TokenClassificationPipeline):
    """transformers begins a word only at a space, unless the tokenizer marks parts of words. This asks the tokenizer."""

    def gather_pre_entities(self, sentence: str, *args: object, **options: object) -> list[dict[str, Any]]:
        word_ids = self.tokenizer(sentence).word_ids()
        words: list[list[dict[str, Any]]] = []

        def has_text(word: list[dict[str, Any]]) -> bool:
            return bool(sentence[word[0]["start"] : word[-1]["end"]].strip())

        for token in super().gather_pre_entities(sentence, *args, **options):
            token["is_subword"] = bool(words) and word_ids[token["index"]] == word_ids[words[-1][-1]["index"]]
            if token["is_subword"] and has_text(words[-1]) and sentence[token["start"]].isspace():
                token["is_subword"] = False
            if not token["is_subword"]:
                words.append([])
            words[-1].append(token)
        return [token for word in words if has_text(word) for token in word]


def entities(model: str, texts: list[str]) -> list[list[dict[str, Any]]]:
    find = transformers.pipeline(
        "token-classification", model, aggregation_strategy="first", dtype=torch.float32, pipeline_class=WordTagger
    )
    return [
        [{"label": e["entity_group"], "score": float(e["score"])} | in_bytes(text, e["start"], e["end"]) for e in found]
        for text, found in zip(texts, find(texts))
    ]


@torch.no_grad()
def answers(model: str, texts: list[str]) -> list[dict[str, Any]]:
    """The first text has the answers to the others. transformers 5 has no pipeline for this, so this is version 4's rule."""
    words = transformers.AutoTokenizer.from_pretrained(model)
    reader = transformers.AutoModelForQuestionAnswering.from_pretrained(model, dtype=torch.float32)
    text, results = texts[0], []
    whole = words(text, add_special_tokens=False)
    ids = whole["input_ids"]
    for question in texts[1:]:
        pair = words(question, text)
        offset = pair.sequence_ids().index(1)
        size = min(WINDOW, words.model_max_length) - (len(pair["input_ids"]) - len(ids))
        candidates, none = [], 1.0
        overlap = min(OVERLAP, size // 2)
        for first in range(0, max(1, len(ids) - overlap), size - overlap):
            count = min(size, len(ids) - first)
            inputs = {key: row[:offset] + row[offset + first :][:count] + row[offset + len(ids) :] for key, row in pair.items()}
            output = reader(**{key: torch.tensor([row]) for key, row in inputs.items()})
            places = [0, *range(offset, offset + count)]
            starts, ends = output.start_logits[0, places].softmax(0), output.end_logits[0, places].softmax(0)
            none = min(none, float(starts[0] * ends[0]))
            scores = torch.outer(starts[1:], ends[1:]).triu().tril(LONGEST_ANSWER - 1)
            start, end = divmod(int(scores.argmax()), count)
            candidates.append((float(scores.max()), first + start, first + end))
        score, start, end = max(candidates)
        start, end = whole.word_to_chars(whole.token_to_word(start))[0], whole.word_to_chars(whole.token_to_word(end))[1]
        results.append({"score": score} | in_bytes(text, start, end) if score >= none else {"score": none})
    return results
