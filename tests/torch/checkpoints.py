"""Writes small quantised checkpoints as their libraries do, with no code of the product's.

A format turns a matrix [N, K] into its tensors, and the values that those stand for.
"""

import json
import re
from pathlib import Path

import safetensors.torch
import torch

PROJECTIONS = r"(_proj|\.w[123])\.weight$"


def words(values, bits=4, order=None):
    """Along the last axis. `order` says which value each field has, from the lowest."""
    runs = values.long().unflatten(-1, (-1, 32 // bits))
    total = sum(runs[..., it] << bits * i for i, it in enumerate(order or range(32 // bits)))
    return (total - (total >> 31 << 32)).int()


def integers(weight, bits=4, group=32, symmetric=False, act_order=False):
    """Codes [N, K], scales and zero points [N, G], each column's group, and the values."""
    k, most = weight.shape[1], 2**bits - 1
    group = k if group < 0 else group
    # Gate and up see one input, so GPTQ gives them one order.
    columns = torch.randperm(k, generator=torch.Generator().manual_seed(k)) if act_order else None
    g_idx = (torch.arange(k) if columns is None else columns) // group
    largest = torch.stack([weight[:, g_idx == it].abs().amax(1) for it in g_idx.unique()], 1)
    scales = (2 * largest / most).half()
    zeros = 2 ** (bits - 1) + torch.randint(-2, 3, scales.shape) * (not symmetric)
    codes = (weight / scales[:, g_idx] + zeros[:, g_idx]).round().clamp(0, most)
    return codes, scales, zeros, g_idx.int(), (codes - zeros[:, g_idx]) * scales[:, g_idx]


def gptq(version="gptq", bits=4, group=32, symmetric=True, act_order=False):
    def write(weight):
        codes, scales, zeros, g_idx, values = integers(weight, bits, group, symmetric, act_order)
        zeros = words(zeros.T - int(version == "gptq"), bits)
        tensors = {"qweight": words(codes, bits).T, "qzeros": zeros, "scales": scales.T}
        return {**tensors, "g_idx": g_idx}, values

    config = {"quant_method": "gptq", "checkpoint_format": version, "bits": bits}
    return config | {"group_size": group, "sym": symmetric, "desc_act": act_order}, write


def awq(group=32):
    def write(weight):
        codes, scales, zeros, _, values = integers(weight, group=group)
        codes, zeros = (words(it.T, order=(0, 2, 4, 6, 1, 3, 5, 7)) for it in (codes, zeros))
        return {"qweight": codes, "qzeros": zeros, "scales": scales.T}, values

    return {"quant_method": "awq", "version": "GEMM", "bits": 4, "group_size": group}, write


def _compressed(format, weights, inputs=None):
    scheme = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    config = {"quant_method": "compressed-tensors", "quantization_status": "compressed"}
    return config | {"format": format, "config_groups": {"group_0": scheme}, "ignore": ["lm_head"]}


def w4a16(symmetric=True, act_order=False):
    def write(weight):
        codes, scales, zeros, g_idx, values = integers(weight, 4, 32, symmetric, act_order)
        tensors = {"weight_packed": words(codes), "weight_scale": scales}
        tensors |= {} if symmetric else {"weight_zero_point": words(zeros.T).T}
        tensors |= {"weight_g_idx": g_idx} if act_order else {}
        return {**tensors, "weight_shape": torch.tensor(weight.shape)}, values

    weights = {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 32}
    return _compressed("pack-quantized", weights | {"symmetric": symmetric}), write


def fp8(strategy, inputs=None):
    def write(weight):
        rows, columns = {"channel": (1, weight.shape[1]), "block": (128, 128)}.get(
            strategy, weight.shape
        )
        parts = weight.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
        scales = (parts.abs().amax((1, 3), keepdim=True) / 400).bfloat16()
        codes = (parts / scales).to(torch.float8_e4m3fn)
        stored = scales.view(1) if strategy == "tensor" else scales[:, 0, :, 0]
        tensors = {"weight": codes.view_as(weight), "weight_scale": stored}
        return tensors, (codes.float() * scales).view_as(weight)

    weights = {"type": "float", "num_bits": 8, "strategy": strategy}
    weights |= {"block_structure": [128, 128]} if strategy == "block" else {}
    return _compressed("float-quantized", weights, inputs), write


def mxfp4():
    """gpt-oss's experts, which the model has as [experts, K, N]."""

    def write(weight):
        groups = weight.mT.unflatten(-1, (-1, 32))
        powers = (groups.abs().amax(-1, keepdim=True) / 6).log2().ceil()
        sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        nearest = ((groups / 2**powers).abs()[..., None] - sizes).abs().argmin(-1)
        codes = nearest + 8 * (groups < 0)
        blocks = (codes[..., 0::2] + 16 * codes[..., 1::2]).byte()
        values = (groups.sign() * sizes[nearest] * 2**powers).flatten(-2).mT
        return {"blocks": blocks, "scales": (powers[..., 0] + 127).byte()}, values

    return {"quant_method": "mxfp4"}, write


def save(model, format, folder, quantised=PROJECTIONS, change=None):
    """Returns the folders of the checkpoint, whose floats are f16, and of its values in f32."""
    stated, write = format
    folders = Path(folder, "quantised"), Path(folder, "plain")
    for it in folders:
        model.save_pretrained(it)
    plain, stored = safetensors.torch.load_file(folders[1] / "model.safetensors"), {}
    for name, weight in plain.items():
        if re.search(quantised, name):
            tensors, plain[name] = write(weight)
            start = name.removesuffix("weight") if name.endswith(".weight") else f"{name}_"
            stored |= {start + ending: it for ending, it in tensors.items()}
        else:
            stored[name], plain[name] = weight.half(), weight.half().float()
    if change:
        change(stored)
    for it, tensors in zip(folders, (stored, plain), strict=True):
        tensors = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
        safetensors.torch.save_file(tensors, it / "model.safetensors", {"format": "pt"})
    config = json.loads((folders[0] / "config.json").read_text())
    (folders[0] / "config.json").write_text(json.dumps(config | {"quantization_config": stated}))
    return folders
