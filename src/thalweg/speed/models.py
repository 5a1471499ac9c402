"""Small real networks, for timing whole iterations and for the examples."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def mlp(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.attention_in = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.feed_norm = nn.LayerNorm(width)
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        parts = self.attention_in(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attention_out(mixed.transpose(1, 2).flatten(2))
        result: Tensor = x + self.feed(self.feed_norm(x))
        return result


class GPT(nn.Module):
    """A decoder-only transformer. Given targets it returns the loss, and otherwise the logits."""

    def __init__(
        self, vocabulary: int, context: int = 64, width: int = 128, layers: int = 4, heads: int = 4
    ) -> None:
        super().__init__()
        self.context = context
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, vocabulary)
        for embedding in (self.tokens, self.positions):
            nn.init.normal_(embedding.weight, std=0.1)

    def forward(self, tokens: Tensor, targets: Tensor | None = None) -> Tensor:
        x = self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]
        logits: Tensor = self.head(self.norm(self.blocks(x)))
        if targets is None:
            return logits
        return functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())


class Characters:
    """A text as batches of characters and their successors. The last tenth is held out."""

    def __init__(self, text: str, context: int = 64) -> None:
        if len(text) < 20 * (context + 1):
            raise ValueError(f"The text has {len(text)} characters, and needs at least {20 * (context + 1)}.")
        self.alphabet = sorted(set(text))
        code = {character: number for number, character in enumerate(self.alphabet)}
        tokens = torch.tensor([code[character] for character in text])
        split = len(tokens) * 9 // 10
        self._training = tokens[:split].unfold(0, context + 1, 1)
        self._held_out = tokens[split:].unfold(0, context + 1, context)

    def batch(self, size: int, generator: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
        windows = self._training[torch.randint(len(self._training), (size,), generator=generator)]
        return windows[:, :-1], windows[:, 1:]

    def held_out(self, most: int = 256) -> tuple[Tensor, Tensor]:
        windows = self._held_out[:: max(len(self._held_out) // most, 1)][:most]
        return windows[:, :-1], windows[:, 1:]
