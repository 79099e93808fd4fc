"""A small ranking model. Run this file to save it, with random weights, as ranker.safetensors."""

import torch
from safetensors.torch import save_file
from torch import Tensor, nn


class Ranker(nn.Module):
    def __init__(self, users: int = 100_000, items: int = 50_000, tags: int = 2_000, hidden: int = 256) -> None:
        super().__init__()
        self.users = nn.Embedding(users, 32)
        self.items = nn.Embedding(items, 32)
        self.history = nn.EmbeddingBag(items, 32, mode="mean")
        self.tags = nn.EmbeddingBag(tags, 16, mode="sum")
        self.fc1 = nn.Linear(32 + 32 + 32 + 16 + 16, hidden)  # the last 16 are plain numbers
        self.bn1 = nn.BatchNorm1d(hidden)
        self.fc2 = nn.Linear(hidden, hidden // 2)
        self.bn2 = nn.BatchNorm1d(hidden // 2)
        self.fc3 = nn.Linear(hidden // 2, 1)
        self.temperature = nn.Parameter(torch.tensor(1.5))

    def forward(
        self, users: Tensor, items: Tensor, history: tuple[Tensor, Tensor], tags: tuple[Tensor, Tensor], features: Tensor
    ) -> Tensor:
        x = torch.cat([self.users(users), self.items(items), self.history(*history), self.tags(*tags), features], 1)
        x = nn.functional.leaky_relu(self.bn1(self.fc1(x)), 0.1)
        x = torch.tanh(self.fc2(x))
        return torch.sigmoid(self.fc3(self.bn2(x)) / self.temperature)


if __name__ == "__main__":
    save_file(Ranker().state_dict(), "ranker.safetensors")
