"""Loads a checkpoint's quantised tensors as they are, by way of transformers' `HfQuantizer`."""

import re
from typing import Any

import torch
from transformers.core_model_loading import MergeModulelist, WeightConverter
from transformers.modeling_utils import load_state_dict
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._runtime._abi import TilesmithError
from .._tensors._scales import BLOCK
from . import experts, kept, placing
from .parts import Module

NAME = "tilesmith"
# Our formats for what a config calls its layout. The first is the default.
_LAYOUTS = {"gptq": {"gptq": "gptq", "gptq_v2": "gptq_v2"}, "awq": {"gemm": "awq"}}


def _group(stated: dict[str, Any]) -> int:
    """Without one, the count of scales decides."""
    return size if isinstance(size := stated.get("group_size"), int) else -1


def _of_scheme(scheme: dict[str, Any]) -> tuple[str, int, bool] | None:
    weights, inputs = scheme.get("weights") or {}, scheme.get("input_activations")
    kind, strategy = (weights.get("type"), weights.get("num_bits")), weights.get("strategy")
    if scheme.get("output_activations"):
        return None
    if kind == ("int", 4) and not inputs and strategy in ("group", "channel"):
        return "compressed-tensors", _group(weights), False
    is_served = strategy in ("channel", "tensor") or weights.get("block_structure") == [BLOCK] * 2
    if kind == ("float", 8) and is_served and (not inputs or inputs.get("dynamic") is True):
        return kept.FP8, -1, bool(inputs)
    return None


def _of_compressed_tensors(stated: dict[str, Any]) -> tuple[str, int, bool] | None:
    """That library also rotates, thins out, and quantises the cache, all of which it must run."""
    groups = (stated.get("config_groups") or {}).values()
    schemes = {_of_scheme(it) if isinstance(it, dict) else None for it in groups}
    has_more = any(map(stated.get, ("transform_config", "kv_cache_scheme")))
    has_more |= (stated.get("sparsity_config") or {}).get("format", "dense") != "dense"
    is_packed = stated.get("format") in ("pack-quantized", "float-quantized", "naive-quantized")
    is_packed &= stated.get("quantization_status") in ("compressed", "frozen")
    return schemes.pop() if len(schemes) == 1 and is_packed and not has_more else None


def _format(stated: dict[str, Any]) -> tuple[str, int, bool] | None:
    """With its group, and whether it quantises activations. None for what transformers loads."""
    method = str(stated.get("quant_method")).lower()
    if method == "compressed-tensors":
        return _of_compressed_tensors(stated)
    if method == "mxfp4":
        return "gpt-oss", -1, False
    if method not in _LAYOUTS:
        return None
    formats = _LAYOUTS[method]
    keys = ("version",) * (method == "awq") + ("checkpoint_format", "format")
    layout = str(next(filter(None, map(stated.get, keys)), next(iter(formats))))
    if stated.get("is_marlin_format") or stated.get("backend") == "llm-awq":
        layout = "marlin" if method == "gptq" else "llm-awq"
    if layout.lower() not in formats:
        raise TilesmithError(f"this {method} checkpoint is in {layout}, not {' or '.join(formats)}")
    return formats[layout.lower()], _group(stated), False


def claim(config: Any) -> None:
    """Names our quantizer in a config whose checkpoint it reads."""
    for part in (config, config.get_text_config(decoder=True)):
        if found := _format(getattr(part, "quantization_config", None) or {}):
            members = dict(zip(("format", "group", "quantises"), found, strict=True))
            part.quantization_config = {"quant_method": NAME, **members}


@register_quantization_config(NAME)
class Config(QuantizationConfigMixin):  # type: ignore[misc]
    def __init__(self, quant_method: str, format: str, group: int, quantises: bool) -> None:
        self.quant_method, self.format = quant_method, format
        self.group, self.quantises = group, quantises


@register_quantizer(NAME)
class Quantizer(HfQuantizer):  # type: ignore[misc]
    requires_calibration = True  # which says that it quantises nothing itself
    is_trainable = False

    @property
    def is_compileable(self) -> bool:
        """For `generate`. A graph would unroll the loop that expands each expert."""
        return not any(map(kept.is_one, self._experts))

    def is_serializable(self) -> bool:
        return False

    def _process_model_before_weight_loading(
        self, model: Module, checkpoint_files: list[str] | None = None, **_others: Any
    ) -> None:
        config = self.quantization_config
        headers: dict[str, Any] = {}
        for file in checkpoint_files or ():
            headers |= load_state_dict(file, map_location="meta")
        placing.Placing(model, headers, config.format, config.group).apply()
        modules = [it for it in model.modules() if kept.is_one(it)]
        for module in modules:
            module.quantises_input = config.quantises
        self._experts = [it for it in modules if experts.is_one(it)]
        stacks = (it for module in self._experts for it in module.kept.values())
        self._stacked = {name for it in stacks for name in it.names}
        self._types = {name: it.dtype for name, it in model.named_parameters()}

    def update_weight_conversions(self, theirs: list[Any], *_model: Module) -> list[Any]:
        """Ours come first, since the model's own would take `weight_scale` for `weight`."""
        return [
            WeightConverter(
                rf"\.experts\.\d+\.{projection}\.{name}$",
                f".experts.{side}_{name}",
                [MergeModulelist(dim=0)],
            )
            for projection, side in placing.PROJECTIONS.items()
            for name in sorted(self._stacked)
        ] + theirs

    def _process_model_after_weight_loading(self, model: Module, **_others: Any) -> None:
        # Beside a quantizer, transformers 5.17 leaves a renamed tensor in the checkpoint's type.
        wide = model._get_dtype_plan(model.config.dtype)
        for name, parameter in model.named_parameters():
            if not any(re.search(pattern, name) for pattern in wide):
                parameter.data = parameter.data.to(self._types.get(name, parameter.dtype))
        for module in filter(kept.is_one, model.modules()):
            kept.finish(module)
            if not (isinstance(module, torch.nn.Linear) or experts.is_one(module)):
                kept.expand_for_good(module)  # a router, say, which no kernel takes quantised
