"""Writes golden-nn.safetensors: small cases for package nn, computed by PyTorch in float64.

usage: python make_golden_nn.py (it needs torch and safetensors)
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn import functional

TOKENS, KEYS, HEADS, KV_HEADS, SIZE = 5, 270, 4, 2, 6
WIDTH = HEADS * SIZE


def random(rows: int, cols: int) -> torch.Tensor:
    return torch.randn(rows, cols).double()


def by_head(m: torch.Tensor) -> torch.Tensor:
    return m.reshape(len(m), -1, SIZE).transpose(0, 1)


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    heads = functional.scaled_dot_product_attention(by_head(q), by_head(k), by_head(v), mask, enable_gqa=True)
    return heads.transpose(0, 1).flatten(1)


def main() -> None:
    torch.manual_seed(1)
    x, up, gain, bias = random(TOKENS, WIDTH), random(TOKENS, WIDTH), random(1, WIDTH), random(1, WIDTH)
    k, v = random(KEYS, KV_HEADS * SIZE), random(KEYS, KV_HEADS * SIZE)
    angles = torch.tensor([0, 1, 2, 500, 70000]).double()[:, None, None] * torch.tensor([1, 0.1, 0.01], dtype=torch.double)
    turns, heads = torch.polar(torch.ones_like(angles), angles), x.reshape(TOKENS, HEADS, SIZE)
    halves = torch.complex(*heads.chunk(2, -1)) * turns
    pairs = torch.complex(heads[..., ::2], heads[..., 1::2]) * turns
    relative = random(HEADS, 9)
    distances = torch.arange(KEYS)[None] - torch.arange(KEYS - TOKENS, KEYS)[:, None]
    tensors = {
        "relative": relative,
        "window": attend(x, k, v, (distances <= 0) & (distances > -13)),
        "band": attend(x, k, v, distances.abs() < 3),
        "biased": attend(x, k, v, relative[:, distances.clamp(-4, 4) + 4]),
        "log_softmax": x.log_softmax(-1), "tanh": x.tanh(), "add": x + up, "scale": x * 0.3, "top_7": x.topk(7).indices,
        "rms_norm_heads": functional.rms_norm(heads, [SIZE], gain[0, :SIZE], 1e-5).flatten(1),
        "x": x, "up": up, "gain": gain, "bias": bias, "k": k, "v": v,
        "softmax": x.softmax(-1),
        "layer_norm": functional.layer_norm(x, [WIDTH], gain[0], bias[0], 1e-5),
        "rms_norm": functional.rms_norm(x, [WIDTH], gain[0], 1e-5),
        "swiglu": functional.silu(x) * up,
        "rope_halves": torch.cat([halves.real, halves.imag], -1).flatten(1),
        "rope_pairs": torch.view_as_real(pairs).flatten(1),
        "attention": attend(x, k, v, None),
        "causal": attend(x, k, v, torch.ones(TOKENS, KEYS).tril(KEYS - TOKENS).bool()),
    }
    save_file({name: t.float().contiguous() for name, t in tensors.items()}, Path(__file__).with_name("golden-nn.safetensors"))


main()
