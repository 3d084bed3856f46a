"""The kernels that vLLM serves with, as peers. Written for vLLM 0.26.

Each function prepares its weights, and returns the call to time. What it cannot take, it raises.
"""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable
from typing import Any

from .inputs import Tensor, torch
from .problems import SCALE_BLOCK

Run = Callable[[], Tensor]
LAYERS = "model_executor.layers"


def installed() -> bool:
    return importlib.util.find_spec("vllm") is not None


@functools.cache
def vllm(module: str) -> Any:
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    # Scales that are rounded to powers of two would compute something else.
    os.environ.setdefault("VLLM_USE_DEEP_GEMM_E8M0", "0")
    return importlib.import_module(f"vllm.{module}")


def deep_gemm(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, out: Tensor) -> Run:
    """`b` is [N, K]."""
    library = vllm("utils.deep_gemm")
    a_scale = library.get_col_major_tma_aligned_tensor(a_scale)

    def run() -> Tensor:
        library.fp8_gemm_nt((a, a_scale), (b, b_scale), out)
        return out

    return run


def cutlass(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, out: Tensor) -> Run:
    return functools.partial(
        vllm("_custom_ops").cutlass_scaled_mm, a, b.mT, a_scale, b_scale.mT, out.dtype
    )


def offset_by_eight() -> Any:
    return vllm("scalar_type").scalar_types.uint4b8


def marlin(a: Tensor, nibbles: Tensor, scales: Tensor, group: int) -> Run:
    """`nibbles` is [N, K / 2]. They are reordered in PyTorch, which works under any driver."""
    tools = vllm(f"{LAYERS}.quantization.utils.marlin_utils")
    orders = vllm(f"{LAYERS}.quantization.utils.marlin_utils_test")
    (m, k), n = a.shape, nibbles.shape[0]
    codes = torch().stack([nibbles & 15, nibbles >> 4], dim=-1).view(n, k).mT
    codes = orders.marlin_permute_weights(codes, k, n, orders.get_weight_perm(4).to(a.device))
    words = (codes[:, 0::2] | codes[:, 1::2] << 4).contiguous().view(torch().int32)
    scales = tools.marlin_permute_scales(scales.mT.contiguous(), k, n, group)
    locks = tools.marlin_make_workspace_new(a.device)
    none = torch().empty(0, dtype=torch().int32, device=a.device)
    operands = a, None, words, None, scales, None, None, none, none, none, locks
    return functools.partial(
        vllm("_custom_ops").marlin_gemm, *operands, offset_by_eight(), m, n, k, use_fp32_reduce=True
    )


def machete(a: Tensor, nibbles: Tensor, scales: Tensor, group: int) -> Run:
    ops, kind = vllm("_custom_ops"), offset_by_eight()
    words = ops.machete_prepack_B(nibbles.view(torch().int32).mT, a.dtype, kind, a.dtype)
    scales = scales.mT.contiguous()
    return functools.partial(
        ops.machete_mm, a, words, kind, b_group_scales=scales, b_group_size=group
    )


def block_scales(scales: tuple[Tensor, Tensor]) -> Any:
    config = vllm(f"{LAYERS}.fused_moe.config")
    return config.fp8_w8a8_moe_quant_config(*scales, block_shape=[SCALE_BLOCK, SCALE_BLOCK])


def triton_experts(layer: tuple[Tensor, ...], scales: tuple[Tensor, Tensor] | None) -> Run:
    """`layer` is x, W1, W2, the routed weights and the ids."""
    experts = vllm(f"{LAYERS}.fused_moe.fused_moe").fused_experts
    return functools.partial(experts, *layer, quant_config=scales and block_scales(scales))


def deep_gemm_experts(layer: tuple[Tensor, ...], scales: tuple[Tensor, Tensor]) -> Run:
    x, w1, w2, weights, ids = layer
    kernels = vllm(f"{LAYERS}.fused_moe.experts.deep_gemm_moe")
    experts, rows, hidden = w1.shape
    runner, silu = kernels.DeepGemmExperts(None, block_scales(scales)), kernels.MoEActivation.SILU
    vllm("utils.deep_gemm").is_deep_gemm_e8m0_used()  # which settles the format of scales
    shapes = runner.workspace_shapes(
        x.shape[0], rows, hidden, ids.shape[1], experts, experts, None, silu
    )
    first, second, out = (x.new_empty(shape) for shape in shapes)

    def run() -> Tensor:
        codes, x_scale = kernels.per_token_group_quant_fp8(x, SCALE_BLOCK)
        routing = weights, ids, silu, experts, None
        runner.apply(out, codes, w1, w2, *routing, x_scale, None, first, second, None, False)
        return out

    return run


def flash_attention(
    q: Tensor, cache: list[Tensor], v_dim: int, lengths: dict[str, Any], causal: bool
) -> Run:
    """`cache` is K and V, or one latent tensor. `lengths` has the options of our own call."""
    operands = {"q": q, "k": cache[0], "v": cache[-1]}
    if len(cache) == 1:  # it takes the latent's and the rotary columns apart
        operands = {
            "q": q[..., v_dim:],
            "q_v": q[..., :v_dim],
            "k": cache[0][..., v_dim:],
            "v": cache[0][..., :v_dim],
        }
    return functools.partial(
        vllm("vllm_flash_attn").flash_attn_varlen_func,
        **operands,
        cu_seqlens_q=lengths["q_starts"],
        cu_seqlens_k=lengths.get("kv_starts"),
        seqused_k=lengths.get("kv_lens"),
        block_table=lengths.get("page_table"),
        max_seqlen_q=lengths["max_q_len"],
        max_seqlen_k=lengths["max_kv_len"],
        softmax_scale=q.shape[-1] ** -0.5,
        causal=causal,
        fa_version=3,
    )
