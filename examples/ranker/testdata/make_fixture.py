"""Writes a tiny ranker that PyTorch has trained for a few steps, a batch, and PyTorch's scores for it.

Run it in this folder. peers/ranker.py takes its functions for a model of the full size.
"""

import json
import sys
from pathlib import Path
from typing import TypedDict

import torch
from safetensors.torch import save_file
from torch import Tensor

sys.path.append(str(Path(__file__).resolve().parents[1]))
from model import Ranker


class Batch(TypedDict):
    users: Tensor
    items: Tensor
    history: tuple[Tensor, Tensor]
    tags: tuple[Tensor, Tensor]
    features: Tensor


def random_batch(model: Ranker, rows: int, is_ragged: bool) -> Batch:
    def bags(table: torch.nn.EmbeddingBag, longest: int) -> tuple[Tensor, Tensor]:
        sizes = torch.randint(0 if is_ragged else longest, longest + 1, (rows,))
        return torch.randint(table.num_embeddings, (int(sizes.sum()),)), sizes.cumsum(0) - sizes

    return Batch(
        users=torch.randint(model.users.num_embeddings, (rows,)),
        items=torch.randint(model.items.num_embeddings, (rows,)),
        history=bags(model.history, 20),
        tags=bags(model.tags, 5),
        features=torch.randn(rows, 16).round(decimals=2),
    )


def train(model: Ranker) -> Ranker:
    """Moves every weight and running statistic off its starting value."""
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(30):
        batch = random_batch(model, 256, True)
        clicks = (batch["features"][:, :1] + torch.randn(256, 1) > 0).float()
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy(model(**batch), clicks).backward()
        optimizer.step()
    return model.eval().requires_grad_(False)


def save(folder: Path, model: Ranker, batches: list[Batch]) -> None:
    def bags(pair: tuple[Tensor, Tensor]) -> dict[str, list[int]]:
        return {"ids": pair[0].tolist(), "offsets": pair[1].tolist()}

    requests = [
        {
            "users": batch["users"].tolist(),
            "items": batch["items"].tolist(),
            "history": bags(batch["history"]),
            "tags": bags(batch["tags"]),
            "features": batch["features"].double().round(decimals=2).flatten().tolist(),
        }
        for batch in batches
    ]
    cases = [{"batch": request, "scores": model(**batch).flatten().tolist()} for request, batch in zip(requests, batches)]
    save_file(model.state_dict(), folder / "ranker.safetensors")
    (folder / "cases.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    torch.manual_seed(0)
    tiny = train(Ranker(users=20, items=30, tags=10, hidden=48))
    save(Path("."), tiny, [random_batch(tiny, rows, True) for rows in (1, 16, 50)])
