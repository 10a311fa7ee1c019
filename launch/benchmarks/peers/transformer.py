"""SASRec and BERT4Rec in PyTorch, without the item table, which each recipe holds its own way."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from launch.benchmarks.peers.harness import Tensors

BLOCKS = 2
DROPOUT = 0.1
HEADS = {"sasrec": 1, "bert4rec": 2}
BERT_FEED_FORWARD = 256
INIT_STD = 0.02


class Dropout(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda or x.shape[-1] % 4:
            return functional.dropout(x, DROPOUT)
        # Random numbers are slow on a CPU, so each 64-bit draw decides four elements.
        bits = torch.randint(-(2**63), 2**63 - 1, (*x.shape[:-1], x.shape[-1] // 4))
        kept = bits.view(torch.int16) >= round((DROPOUT - 0.5) * 2**16)
        return x * kept.to(x.dtype).mul_(1 / (1 - DROPOUT))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, queries: Tensor, context: Tensor, visible: Tensor) -> Tensor:
        projected = self.query(queries), self.key(context), self.value(context)
        query, key, value = (x.unflatten(-1, (self.heads, -1)).transpose(1, 2) for x in projected)
        mixed = functional.scaled_dot_product_attention(query, key, value, visible, DROPOUT)
        return self.out(mixed.transpose(1, 2).flatten(2))


class SASRecBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = Attention(width, HEADS["sasrec"])
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), Dropout()
        )

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        queries = self.attention_norm(x)
        x = self.feed_forward_norm(queries + self.attention(queries, x, visible))
        return x + self.feed_forward(x)


class BERTBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = Attention(width, HEADS["bert4rec"])
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, BERT_FEED_FORWARD), nn.GELU(), nn.Linear(BERT_FEED_FORWARD, width)
        )
        self.dropout = Dropout()

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        x = self.attention_norm(x + self.dropout(self.attention(x, x, visible)))
        return self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))


class Encoder(nn.Module):
    """Maps the input tracks' vectors [rows, length, width] to the states at `batch["slots"]`."""

    def __init__(self, causal: bool, width: int, length: int) -> None:
        super().__init__()
        self.causal = causal
        self.positions = nn.Embedding(length, width)
        self.mask_token = None if causal else nn.Parameter(INIT_STD * torch.randn(width))
        self.norm = nn.LayerNorm(width)  # SASRec's comes last, BERT's first
        self.dropout = Dropout()
        block = SASRecBlock if causal else BERTBlock
        self.blocks = nn.ModuleList(block(width) for _ in range(BLOCKS))
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=INIT_STD)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def forward(self, vectors: Tensor, batch: Tensors) -> Tensor:
        positions, segments = self.positions(batch["positions"]), batch["segments"]
        visible = segments[:, None, :, None] == segments[:, None, None, :]
        if self.causal:
            visible = visible.tril()
            x = vectors * vectors.shape[-1] ** 0.5 + positions
        else:
            vectors = torch.where(batch["masked"][..., None], self.mask_token, vectors)
            x = self.norm(vectors + positions)
        x = self.dropout(x)
        for block in self.blocks:
            x = block(x, visible)
        x, slots = x.flatten(0, 1), batch["slots"]
        if slots.shape != x.shape[:1]:  # in packed SASRec rows every slot predicts
            x = functional.embedding(slots, x)
        return self.norm(x) if self.causal else x
