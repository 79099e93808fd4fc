"""Writes golden.safetensors: small layers and their results, computed by PyTorch in float64.

Run it in this folder. The file here was made with PyTorch 2.10.
"""

import json
import struct
from collections.abc import Iterator

import torch
import torch.nn.functional as F

ACTIVATIONS = {
    "none": lambda y: y,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelutanh": lambda y: F.gelu(y, approximate="tanh"),
    "silu": F.silu,
    "sigmoid": F.sigmoid,
    "tanh": F.tanh,
    "leakyrelu": F.leaky_relu,
}
TYPES = {torch.float32: "F32", torch.bfloat16: "BF16", torch.float16: "F16"}


def cases() -> Iterator[tuple[str, torch.Tensor, torch.Tensor, torch.Tensor]]:
    torch.manual_seed(0)
    for name, dtype, m, n, k in [
        ("f32", torch.float32, 7, 19, 33),
        ("bf16", torch.bfloat16, 1, 70, 17),
        ("f16", torch.float16, 4, 9, 64),
    ]:
        yield name, (torch.randn(n, k) / k**0.5).to(dtype), torch.randn(n), torch.randn(m, k).to(dtype)
    # With no weights to speak of, the bias reaches the activation unchanged.
    yield "range", torch.zeros(801, 1), torch.linspace(-20, 20, 801), torch.zeros(1, 1)


def main() -> None:
    header, data = {}, b""
    for name, weight, bias, x in cases():
        y = F.linear(x.double(), weight.double(), bias.double())
        tensors = {"weight": weight, "bias": bias, "x": x} | {a: f(y).float() for a, f in ACTIVATIONS.items()}
        for part, tensor in tensors.items():
            raw = tensor.contiguous().view(torch.uint8).numpy().tobytes()
            header[f"{name}.{part}"] = {
                "dtype": TYPES[tensor.dtype],
                "shape": list(tensor.shape),
                "data_offsets": [len(data), len(data) + len(raw)],
            }
            data += raw
    text = json.dumps(header).encode()
    with open("golden.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text + data)


main()
