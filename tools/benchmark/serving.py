"""Serving shapes drawn from a seed: real models' layers at log-uniform token counts."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple


class Dense(NamedTuple):
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    inter: int
    ranks: tuple[int, ...]  # among which servers share it


class Experts(NamedTuple):
    hidden: int
    inter: int
    experts: int
    topk: int
    ranks: tuple[int, ...]


DENSE = {
    "Llama 3.2 3B": Dense(3072, 24, 8, 128, 8192, (1,)),
    "Llama 3.1 8B": Dense(4096, 32, 8, 128, 14336, (1, 2)),
    "Llama 3.1 70B": Dense(8192, 64, 8, 128, 28672, (1, 2, 4, 8)),
    "Llama 3.1 405B": Dense(16384, 128, 8, 128, 53248, (8,)),
    "Qwen2.5 7B": Dense(3584, 28, 4, 128, 18944, (1, 2)),
    "Qwen3 4B": Dense(2560, 32, 8, 128, 9728, (1,)),
    "Qwen3 14B": Dense(5120, 40, 8, 128, 17408, (1, 2)),
    "Qwen3 32B": Dense(5120, 64, 8, 128, 25600, (1, 2, 4)),
    "Gemma 2 9B": Dense(3584, 16, 8, 256, 14336, (1,)),
    "Gemma 3 27B": Dense(5376, 32, 16, 128, 21504, (1, 2)),
    "Mistral Small 24B": Dense(5120, 32, 8, 128, 32768, (1, 2)),
    # Models of experts have only attention's projections.
    "Qwen3-30B-A3B": Dense(2048, 32, 4, 128, 0, (1, 2)),
    "Qwen3-235B-A22B": Dense(4096, 64, 4, 128, 0, (2, 4)),
    "gpt-oss": Dense(2880, 64, 8, 64, 0, (1, 2)),
}
# The projections of latent attention, as (n, k): DeepSeek-V3's, whole and on 8 ranks.
LATENT = [(2112, 7168), (24576, 1536), (7168, 16384), (3072, 1536), (7168, 2048)]
EXPERTS = {
    "Mixtral 8x7B": Experts(4096, 14336, 8, 2, (2, 4)),
    "Qwen3-30B-A3B": Experts(2048, 768, 128, 8, (1, 2)),
    "Qwen3-235B-A22B": Experts(4096, 1536, 128, 8, (4,)),
    "DeepSeek-V2-Lite": Experts(2048, 1408, 64, 6, (1,)),
    "DeepSeek-V3": Experts(7168, 2048, 256, 8, (8,)),
    "GLM-4.5-Air": Experts(4096, 1408, 16, 8, (1,)),  # an eighth of its experts
    "Llama 4 Scout": Experts(5120, 8192, 16, 1, (4, 8)),
}
MOST_TOKENS = 8192
SCALE_BLOCK = 128


def projections() -> list[tuple[int, int]]:
    """Every (n, k) once."""
    shapes = set(LATENT)
    for model in DENSE.values():
        for ranks in model.ranks:
            queries = model.heads // ranks * model.head_size
            keys = max(1, model.kv_heads // ranks) * model.head_size
            inter = model.inter // ranks
            shapes |= {(queries + 2 * keys, model.hidden), (model.hidden, queries)}
            shapes |= {(2 * inter, model.hidden), (model.hidden, inter)} if inter else set()
    return sorted(shapes)


def pick(source: random.Random, count: int) -> int:
    """Of Python's generator, only random() is promised to stay the same."""
    return int(source.random() * count)


def token_count(source: random.Random, least: int, most: int) -> int:
    return int(least * math.exp(source.random() * math.log((most + 1) / least)))


def product(
    words: str, least: int = 1, most: int = MOST_TOKENS, multiple: int = 1
) -> Callable[[random.Random], str]:
    operator, _, options = words.partition(" ")
    shapes = [(n, k) for n, k in projections() if n % multiple == 0 and k % multiple == 0]

    def line(source: random.Random) -> str:
        n, k = shapes[pick(source, len(shapes))]
        return f"{operator} m={token_count(source, least, most)} n={n} k={k} {options}"

    return line


def layer(options: str) -> Callable[[random.Random], str]:
    shapes = [(model, ranks) for model in EXPERTS.values() for ranks in model.ranks]

    def line(source: random.Random) -> str:
        model, ranks = shapes[pick(source, len(shapes))]
        return (
            f"moe tokens={token_count(source, 1, MOST_TOKENS)} hidden={model.hidden} "
            f"inter={model.inter // ranks} experts={model.experts} topk={model.topk} {options} "
            f"routing={('uniform', 'skewed')[pick(source, 2)]}"
        )

    return line


def batch(source: random.Random) -> str:
    """Prompts, decodes, or decodes beside one chunk of a prompt."""
    models = [(model, ranks) for model in DENSE.values() for ranks in model.ranks]
    model, ranks = models[pick(source, len(models))]
    kind = ("prompts", "decodes", "mixed")[pick(source, 3)]
    count = token_count(source, 4, 32 if kind == "prompts" else 128)
    longest = token_count(source, 256, 4096 if kind == "prompts" else 32768)
    kv_lens = [token_count(source, longest // 16, longest) for _ in range(count)]
    q_lens = kv_lens if kind == "prompts" else [1] * count
    if kind == "mixed":
        q_lens[-1] = min(token_count(source, 128, 2048), kv_lens[-1])
    return (
        f"attention heads={model.heads // ranks} kv_heads={max(1, model.kv_heads // ranks)} "
        f"q_len={','.join(map(str, q_lens))} kv_len={','.join(map(str, kv_lens))} "
        f"dim={model.head_size} mask=causal" + " page=16" * (kind != "prompts")
    )


GROUPS = {
    "few_tokens": product("gemm dtype=bf16", 1, 64),
    "some_tokens": product("gemm dtype=bf16", 65, 1024),
    "many_tokens": product("gemm dtype=bf16", 1025),
    "packed": product("flatmm dtype=bf16"),
    "fp8_block": product("gemm dtype=fp8 scale=block", multiple=SCALE_BLOCK),
    "int4": product("flatmm dtype=bf16 weights=int4", multiple=SCALE_BLOCK),
    "moe": layer("dtype=bf16"),
    "moe_fp8": layer("dtype=fp8 scale=block"),
    "unequal": batch,
}


def draw(group: str, seed: int, count: int) -> list[str]:
    """A larger count begins with the same lines."""
    source = random.Random(f"{group} {seed}")
    return [GROUPS[group](source) for _ in range(count)]
