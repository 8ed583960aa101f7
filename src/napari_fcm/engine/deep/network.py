"""The vision transformer DINOv2 (Oquab et al. 2023), which describes each patch of a picture."""

import functools
import threading
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch.nn import functional

from .classifier import LAYERS, WIDTH
from .weights import read_weights, require_weights

_HEADS = 6
_TRAINED_GRID = 37  # The stored position embeddings are those of this many patches along each side.
_RUNNING = threading.Lock()  # torch uses every core itself.


def describe(pictures: np.ndarray, patches: tuple[int, int]) -> np.ndarray:
    """The (*patches, n·len(LAYERS)·WIDTH) features of (n, 3, Y, X) float32 pictures of the same place.

    The pictures are resized to hold that many patches.
    """
    with _RUNNING, torch.inference_mode():
        features = _load(require_weights())(torch.from_numpy(pictures), patches)
        return features.transpose(0, 1).reshape(*patches, -1).cpu().numpy()


def _hardware() -> tuple[str, torch.dtype]:
    """The device, and the type of number. bfloat16 is over twice as fast on processors that have it."""
    if torch.cuda.is_available():
        return "cuda", torch.float32
    if torch.backends.mps.is_available():
        return "mps", torch.float32
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return "cpu", torch.bfloat16 if capabilities.get("avx512_bf16") else torch.float32


class _Transformer:
    """The weights have the names that they have on the hub."""

    def __init__(self, weights: dict[str, torch.Tensor]) -> None:
        self._device, self._dtype = _hardware()
        self._positions = weights.pop("embeddings.position_embeddings")[0]
        self._weights = {name: tensor.to(self._device, self._dtype) for name, tensor in weights.items()}
        self._embedded_positions = functools.cache(self._embed_positions)

    def __call__(self, pictures: torch.Tensor, patches: tuple[int, int]) -> torch.Tensor:
        kernel, bias = self._pair("embeddings.patch_embeddings.projection")
        side = kernel.shape[-1]
        pictures = functional.interpolate(
            pictures, [count * side for count in patches], mode="bilinear", antialias=True
        )
        tokens = functional.conv2d(pictures.to(self._device, self._dtype), kernel, bias, stride=side)
        summary = self._weights["embeddings.cls_token"].expand(len(tokens), 1, WIDTH)
        tokens = torch.cat([summary, tokens.flatten(2).transpose(1, 2)], 1) + self._embedded_positions(
            patches
        )
        kept = []
        for layer in range(max(LAYERS)):
            tokens = self._layer(f"encoder.layer.{layer}", tokens)
            if layer + 1 in LAYERS:
                kept.append(functional.layer_norm(tokens[:, 1:].float(), [WIDTH]))
        return torch.cat(kept, -1)

    def _embed_positions(self, patches: tuple[int, int]) -> torch.Tensor:
        grid = self._positions[1:].T.reshape(1, WIDTH, _TRAINED_GRID, _TRAINED_GRID)
        resized = functional.interpolate(grid, patches, mode="bicubic").reshape(WIDTH, -1).T
        return torch.cat([self._positions[:1], resized]).to(self._device, self._dtype)

    def _layer(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        def linear(part: str, values: torch.Tensor) -> torch.Tensor:
            return functional.linear(values, *self._pair(f"{name}.{part}"))

        def normalised(part: str, values: torch.Tensor) -> torch.Tensor:
            return functional.layer_norm(values, [WIDTH], *self._pair(f"{name}.{part}"), eps=1e-6)

        inputs = normalised("norm1", tokens)
        query, key, value = (
            linear(f"attention.attention.{part}", inputs).unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        change = linear("attention.output.dense", attended)
        tokens = tokens + self._weights[f"{name}.layer_scale1.lambda1"] * change
        change = linear("mlp.fc2", functional.gelu(linear("mlp.fc1", normalised("norm2", tokens))))
        return tokens + self._weights[f"{name}.layer_scale2.lambda1"] * change

    def _pair(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


@functools.lru_cache(maxsize=1)
def _load(path: Path) -> _Transformer:
    return _Transformer(safetensors.torch.load(read_weights(path)))
