"""One transformer layer with experts, as in Qwen3, from a model's config.json and random weights.

    tilesmith build configs/full.lua --arch sm_90 --for config.json -o set
    python examples/moe_layer.py config.json set

Tilesmith runs the projections, paged attention, the router and the experts. PyTorch runs the norms,
the rotary embedding and the top-k. Without a GPU, give a small model and build with
`--arch gfx942`: it then runs on the simulator.
"""

import argparse
import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import tilesmith
import torch
from torch import Tensor

PAGE = 16
SPARE_PAGE = 0  # takes the keys of a step's unused tokens


@dataclass(frozen=True)
class Model:
    hidden: int
    heads: int
    kv_heads: int
    dim: int
    experts: int
    topk: int
    inter: int
    normalises_topk: bool
    eps: float
    rope_theta: float

    @classmethod
    def read(cls, path: str | Path) -> Self:
        config = json.loads(Path(path).read_bytes())
        if config.get("model_type") != "qwen3_moe" or config.get("quantization_config"):
            raise ValueError(f"{path}: this example takes an unquantised model_type qwen3_moe")
        hidden, heads = config["hidden_size"], config["num_attention_heads"]
        return cls(
            hidden=hidden,
            heads=heads,
            kv_heads=config["num_key_value_heads"],
            dim=config.get("head_dim") or hidden // heads,
            experts=config["num_experts"],
            topk=config["num_experts_per_tok"],
            inter=config["moe_intermediate_size"],
            normalises_topk=config["norm_topk_prob"],
            eps=config["rms_norm_eps"],
            rope_theta=config.get("rope_parameters", config)["rope_theta"],
        )


def random_weights(model: Model, device: str) -> dict[str, Tensor]:
    """Matrices are [outputs, inputs], and keep the size of their input."""

    def matrix(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=torch.bfloat16, device=device) * shape[-1] ** -0.5

    def gain(size: int) -> Tensor:
        return torch.rand(size, dtype=torch.bfloat16, device=device) + 0.5

    return {
        "input_norm": gain(model.hidden),
        "qkv": matrix((model.heads + 2 * model.kv_heads) * model.dim, model.hidden),
        "q_norm": gain(model.dim),
        "k_norm": gain(model.dim),
        "output": matrix(model.hidden, model.heads * model.dim),
        "experts_norm": gain(model.hidden),
        "router": matrix(model.experts, model.hidden),
        "gate_up": matrix(model.experts, 2 * model.inter, model.hidden),
        "down": matrix(model.experts, model.hidden, model.inter),
    }


class Layer:
    """The weights, and the cache of keys and values."""

    def __init__(
        self, kernels: tilesmith.KernelSet, model: Model, weights: dict[str, Tensor], pages: int
    ) -> None:
        self.kernels, self.model, self.weights = kernels, model, weights
        self.gate_up = tilesmith.Experts(kernels.pack_weights(weights["gate_up"], gated=True))
        self.down = tilesmith.Experts(kernels.pack_weights(weights["down"]))
        self.keys, self.values = weights["qkv"].new_zeros(2, pages, PAGE, model.kv_heads, model.dim)
        steps = torch.arange(0, model.dim, 2, device=self.keys.device) / model.dim
        self.rates = model.rope_theta**-steps

    def norm(self, x: Tensor, name: str) -> Tensor:
        scaled = torch.nn.functional.rms_norm(x.float(), x.shape[-1:], eps=self.model.eps)
        return self.weights[name] * scaled.to(x.dtype)

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        angles = positions[:, None, None] * self.rates
        cos, sin, (first, second) = angles.cos(), angles.sin(), x.float().chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


@dataclass(frozen=True)
class Request:
    x: Tensor  # its new tokens
    cached: int  # how many came before them
    pages: Sequence[int]


class Step:
    """A prefill or decode step of bounded size. All that changes between runs lies in its tensors,
    so one captured graph serves any requests that fit.
    """

    def __init__(self, layer: Layer, batch: int, tokens: int, max_q_len: int, context: int) -> None:
        self.layer, self.max_q_len = layer, max_q_len
        model, weights, kernels = layer.model, layer.weights, layer.kernels

        def zeros(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
            return layer.keys.new_zeros(shape, dtype=dtype)

        self.x, self.normed, self.out = zeros(3, tokens, model.hidden)
        self.q, self.heads = zeros(2, tokens, model.heads, model.dim)
        self.positions, self.slots = zeros(2, tokens, dtype=torch.int64)
        self.q_starts = zeros(batch + 1, dtype=torch.int32)
        self.kv_lens = zeros(batch, dtype=torch.int32)
        self.page_table = zeros(batch, -(-context // PAGE), dtype=torch.int32)
        self.ids = zeros(tokens, model.topk, dtype=torch.int32)
        self.shares = zeros(tokens, model.topk, dtype=torch.float32)

        self.qkv = kernels.prepare_gemm(self.normed, weights["qkv"].T)
        self.attention = kernels.prepare_attention(
            self.q,
            layer.keys,
            layer.values,
            out=self.heads,
            mask="causal",
            q_starts=self.q_starts,
            max_q_len=max_q_len,
            kv_lens=self.kv_lens,
            page_table=self.page_table,
        )
        self.output = kernels.prepare_gemm(self.heads.flatten(1), weights["output"].T)
        self.router = kernels.prepare_gemm(self.normed, weights["router"].T)
        self.experts = kernels.prepare_moe(
            self.normed, layer.gate_up, layer.down, self.ids, self.shares
        )

    def instances(self) -> dict[str, str]:
        calls = {name: call for name, call in vars(self).items() if hasattr(call, "selection")}
        return {name: call.selection.instance for name, call in calls.items()}

    def load(self, requests: Sequence[Request]) -> None:
        """Their tokens follow one another in `x`, and later in `out`."""
        counts = [len(r.x) for r in requests] + [0] * (len(self.kv_lens) - len(requests))
        if max(counts) > self.max_q_len or sum(counts) > len(self.x):
            raise ValueError(f"requests of {counts} tokens do not fit this step")
        places = [(r.pages, r.cached + i) for r in requests for i in range(len(r.x))]
        places += [([SPARE_PAGE], 0)] * (len(self.x) - len(places))
        self.x[: sum(counts)] = torch.cat([r.x for r in requests])
        self.positions.copy_(torch.tensor([at for _, at in places]))
        self.slots.copy_(torch.tensor([p[at // PAGE] * PAGE + at % PAGE for p, at in places]))
        self.q_starts.copy_(torch.tensor([0, *itertools.accumulate(counts)]))
        self.kv_lens.zero_()
        for row, request in enumerate(requests):
            self.kv_lens[row] = request.cached + len(request.x)
            self.page_table[row, : len(request.pages)] = torch.tensor(request.pages)

    def run(self) -> None:
        layer, model = self.layer, self.layer.model
        self.normed.copy_(layer.norm(self.x, "input_norm"))
        projected = self.qkv().unflatten(1, (-1, model.dim))
        q, k, v = projected.split([model.heads, model.kv_heads, model.kv_heads], 1)
        self.q.copy_(layer.rotate(layer.norm(q, "q_norm"), self.positions))
        k = layer.rotate(layer.norm(k, "k_norm"), self.positions)
        layer.keys.flatten(0, 1).index_copy_(0, self.slots, k)
        layer.values.flatten(0, 1).index_copy_(0, self.slots, v)
        self.attention()
        residual = self.x + self.output()

        self.normed.copy_(layer.norm(residual, "experts_norm"))
        shares, ids = self.router().float().softmax(-1).topk(model.topk)
        self.ids.copy_(ids)
        self.shares.copy_(
            shares / shares.sum(-1, keepdim=True) if model.normalises_topk else shares
        )
        torch.add(residual, self.experts(), out=self.out)

    def capture(self) -> Callable[[], None]:
        """`run` as a graph. It first runs what is loaded, so that PyTorch loads its own kernels."""
        self.run()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.run()
        replay: Callable[[], None] = graph.replay
        return replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config", help="a model's config.json")
    parser.add_argument("set", help="a set that was built for it")
    arguments = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model.read(arguments.config)
    with tilesmith.KernelSet(arguments.set, simulate=device == "cpu") as kernels:
        layer = Layer(kernels, model, random_weights(model, device), pages=9)
        prefill = Step(layer, batch=2, tokens=64, max_q_len=64, context=64)
        decode = Step(layer, batch=2, tokens=2, max_q_len=1, context=64)
        for name, step in (("prefill", prefill), ("decode", decode)):
            for role, instance in step.instances().items():
                print(f"{name:8} {role:10} {instance}")

        lengths, pages = [40, 15], [[1, 2, 3, 4], [5, 6, 7, 8]]
        prompts = torch.randn(sum(lengths), model.hidden, device=device).split(lengths)
        prefill.load([Request(x, 0, own) for x, own in zip(prompts, pages, strict=True)])
        prefill.run()
        last = prefill.out[prefill.q_starts[1:] - 1]
        run = decode.capture() if device == "cuda" else decode.run
        for done in range(3):
            decode.load([Request(last[i : i + 1], lengths[i] + done, pages[i]) for i in range(2)])
            run()
            last = decode.out.clone()
            print(
                f"token {done + 1}: the output's RMS is {last.float().square().mean().sqrt():.3f}"
            )


if __name__ == "__main__":
    main()
