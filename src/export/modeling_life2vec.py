"""The life2vec encoder in PyTorch, for a model that Trireme has exported. It needs only torch and safetensors.

model = Life2Vec.from_pretrained("out/model")
hidden = model(input_ids, padding_mask)      # [rows, 4, length] and [rows, length], as in the HDF5 file
vectors = model.pool(hidden, padding_mask)   # what `trireme embed` writes
"""

from __future__ import annotations

import json
from dataclasses import dataclass, fields
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

ACTIVATIONS = {"swish": nn.SiLU(), "silu": nn.SiLU(), "relu": nn.ReLU(), "gelu": nn.GELU(), "gelu_python": nn.GELU()}
ACTIVATIONS |= dict.fromkeys(["gelu_new", "gelu_pytorch_tanh", "gelu_fast"], nn.GELU("tanh"))
BACKGROUND_END = 5  # [CLS] and the four tokens that describe a person have no time


@dataclass
class Config:
    vocab_size: int
    hidden_size: int = 280
    hidden_ff: int = 2210
    hidden_act: str = "swish"
    n_encoders: int = 5
    n_heads: int = 10
    n_local: int = 7
    local_window_size: int = 38
    attention_type: str = "performer"
    num_random_features: int = 436
    max_length: int = 512
    att_dropout: float = 0.1
    fw_dropout: float = 0.1
    dc_dropout: float = 0.1
    emb_dropout: float = 0.1
    zeroed_token_ids: tuple[int, ...] = (0, 4)
    order_loss_weight: float = 0.2


class ReZero(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(1))

    def forward(self, stream: Tensor, branch: Tensor) -> Tensor:
        return stream + self.weights * branch


class Time2Vec(nn.Module):
    def __init__(self, width: int, cosine: bool) -> None:
        super().__init__()
        self.wave = torch.cos if cosine else torch.sin
        self.w, self.b, self.w0, self.b0 = (
            nn.Parameter(torch.empty(1, size).uniform_(-0.01, 0.01)) for size in (width - 1, width - 1, 1, 1)
        )

    def forward(self, times: Tensor) -> Tensor:
        t = times.to(self.w.dtype)[..., None]
        timed = torch.arange(times.shape[1], device=times.device)[:, None] >= BACKGROUND_END
        return torch.cat([self.wave(t * self.w + self.b), t * self.w0 + self.b0], -1) * timed


class Embedding(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.zeroed = list(config.zeroed_token_ids)
        self.token = nn.Embedding(config.vocab_size, config.hidden_size)
        self.segment = nn.Embedding(4, config.hidden_size, padding_idx=0)
        for table in (self.token, self.segment):
            nn.init.uniform_(table.weight, -0.01, 0.01)
        self.age = Time2Vec(config.hidden_size, cosine=True)
        self.abspos = Time2Vec(config.hidden_size, cosine=False)
        self.res_age, self.res_abs, self.res_seg = ReZero(), ReZero(), ReZero()
        self.dropout = nn.Dropout(config.emb_dropout)

    def table(self) -> Tensor:
        """Each token's vector, as the model uses it."""
        kept = torch.ones_like(self.token.weight[:, :1])
        kept[self.zeroed] = 0
        return (self.token.weight - (self.token.weight * kept).sum(0) / kept.sum()) * kept

    def forward(self, input_ids: Tensor) -> Tensor:
        tokens, days, ages, segments = input_ids.unbind(1)
        x = self.res_age(functional.embedding(tokens, self.table()), self.age(ages))
        x = self.res_seg(self.res_abs(x, self.abspos(days)), self.segment(segments))
        result: Tensor = self.dropout(x)
        return result


class Performer(nn.Module):
    projection_matrix: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.length = config.max_length
        size = config.hidden_size // config.n_heads
        self.register_buffer("projection_matrix", torch.randn(config.num_random_features, size))

    def features(self, u: Tensor, over: tuple[int, ...]) -> Tensor:
        x = u * u.shape[-1] ** -0.25
        projected = x @ self.projection_matrix.T
        return torch.exp(projected - x.square().sum(-1, keepdim=True) / 2 - projected.detach().amax(over, True)) + 1e-4

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """The padding's keys, which are zeros, count in the sums: always as many as fill the model's length."""
        k, v = (functional.pad(t, (0, 0, 0, self.length - t.shape[2])) for t in (k, v))
        queries, keys = self.features(q, (-1,)), self.features(k, (-2, -1))
        return queries @ (keys.mT @ v) / (queries @ keys.sum(2)[..., None])


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.hidden_size
        self.config = config
        self.to_q, self.to_k, self.to_v = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.to_out = nn.Linear(width, width)
        has_performer = config.attention_type == "performer" and config.n_local < config.n_heads
        self.fast_attention = Performer(config) if has_performer else None
        self.dropout = nn.Dropout(config.att_dropout)

    def softmax(self, q: Tensor, k: Tensor, v: Tensor, is_real: Tensor) -> Tensor:
        scores = (q * q.shape[-1] ** -0.5) @ k.mT
        weights: Tensor = self.dropout(scores.masked_fill(~is_real, torch.finfo(scores.dtype).min).softmax(-1))
        return weights @ v

    def local(self, q: Tensor, k: Tensor, v: Tensor, is_real: Tensor) -> Tensor:
        """Each block of positions sees itself and its two neighbours."""
        size, length = self.config.local_window_size, q.shape[2]
        filler = -length % size

        def around(t: Tensor) -> Tensor:
            return functional.pad(t, (0, 0, size, filler + size)).unfold(2, 3 * size, size)

        blocks = functional.pad(q, (0, 0, 0, filler)).unflatten(2, (-1, size))
        return self.softmax(blocks, around(k).mT, around(v).mT, around(is_real.mT)).flatten(2, 3)[:, :, :length]

    def forward(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        heads, first_local = self.config.n_heads, self.config.n_heads - self.config.n_local
        q, k, v = (to(x).unflatten(-1, (heads, -1)).transpose(1, 2) for to in (self.to_q, self.to_k, self.to_v))
        is_real = padding_mask.bool()[:, None, None, :]
        wide = q[:, :first_local], k[:, :first_local], v[:, :first_local]
        parts = [
            self.fast_attention(*wide) if self.fast_attention else self.softmax(*wide, is_real),
            self.local(q[:, first_local:], k[:, first_local:], v[:, first_local:], is_real),
        ]
        result: Tensor = self.dropout(self.to_out(torch.cat(parts, 1).transpose(1, 2).flatten(2)))
        return result


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, hidden = config.hidden_size, config.hidden_ff
        self.attention = nn.ModuleDict({"attention": Attention(config)})
        self.position_wise = nn.ModuleDict(
            {"hidden2ff": nn.Linear(width, hidden), "ff2hidden": nn.Linear(hidden, width)}
        )
        self.attention_sublayer, self.position_sublayer = (nn.ModuleDict({"norm": ReZero()}) for _ in range(2))
        self.activation = ACTIVATIONS[config.hidden_act]
        self.dropout = nn.Dropout(config.fw_dropout)

    def forward(self, x: Tensor, padding_mask: Tensor) -> Tensor:
        x = x * padding_mask[..., None]
        x = self.attention_sublayer["norm"](x, self.attention["attention"](x, padding_mask))
        hidden = self.activation(self.dropout(self.position_wise["hidden2ff"](x)))
        result: Tensor = self.position_sublayer["norm"](x, self.position_wise["ff2hidden"](hidden))
        return result


class Encoder(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embedding = Embedding(config)
        self.encoders = nn.ModuleList(Block(config) for _ in range(config.n_encoders))


class TokenHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.V = nn.Linear(config.hidden_size, config.hidden_size)
        self.g = nn.Parameter(torch.tensor([config.hidden_size**0.5]))
        self.dropout = nn.Dropout(config.emb_dropout)

    def forward(self, hidden: Tensor, table: Tensor) -> Tensor:
        z = self.dropout(functional.normalize(torch.tanh(self.V(self.dropout(hidden))), dim=-1))
        return functional.linear(self.g * z, functional.normalize(table, dim=-1))


class OrderHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.in_layer = nn.Linear(config.hidden_size, config.hidden_size)
        self.norm = nn.ParameterDict({"g": torch.tensor([config.hidden_size**0.5])})
        self.out_layer = nn.Linear(config.hidden_size, 3)
        self.dropout = nn.Dropout(config.dc_dropout)

    def forward(self, first: Tensor) -> Tensor:
        y = functional.normalize(functional.silu(self.in_layer(first)), dim=-1, eps=1e-6)
        logits: Tensor = self.out_layer(self.dropout(self.norm["g"] * y))
        return logits


class Life2Vec(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.transformer = Encoder(config)
        self.mlm_decoder = TokenHead(config)
        self.cls_decoder = OrderHead(config)

    @classmethod
    def from_pretrained(cls, folder: str | Path) -> Life2Vec:
        """In fp32, and without dropout until `train()` is called."""
        keys = json.loads((Path(folder) / "config.json").read_text())
        model = cls(
            Config(**{field.name: keys[field.name] for field in fields(Config) if keys.get(field.name) is not None})
        )
        tensors: dict[str, Tensor] = {}
        for path in sorted(Path(folder).glob("model*.safetensors")):
            tensors |= load_file(path)
        model.load_state_dict(tensors)
        model.eval()
        return model

    def forward(self, input_ids: Tensor, padding_mask: Tensor) -> Tensor:
        """The last block's output, [rows, length, width]."""
        x: Tensor = self.transformer.embedding(input_ids)
        for block in self.transformer.encoders:
            x = block(x, padding_mask)
        return x

    @staticmethod
    def pool(hidden: Tensor, padding_mask: Tensor) -> Tensor:
        """The mean over each row's real tokens. That of `--pooling first` is hidden[:, 0]."""
        return (hidden * padding_mask[..., None]).sum(1) / padding_mask.sum(1, keepdim=True)

    def losses(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, the token loss and the order loss, of some rows of each of a training file's arrays."""
        hidden = self(batch["input_ids"], batch["padding_mask"])
        rows, slots = torch.where(batch["target_tokens"] > 0)
        logits = self.mlm_decoder(hidden[rows, batch["target_pos"][rows, slots]], self.transformer.embedding.table())
        tokens = functional.cross_entropy(logits, batch["target_tokens"][rows, slots])
        weights = hidden.new_tensor([1 / 0.9, 10, 10])
        order = functional.cross_entropy(
            self.cls_decoder(hidden[:, 0]), batch["target_cls"], weights, label_smoothing=0.1
        )
        return torch.lerp(tokens, order, self.config.order_loss_weight), tokens, order
