"""Attention, by way of transformers' AttentionInterface."""

import ast
import contextlib
import dataclasses
import textwrap
from collections.abc import Iterator
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface, masking_utils

from .._runtime._abi import TilesmithError
from .._runtime._descriptions import declared
from .._tensors import Tensor
from . import masks, rotary
from .parts import Left, Module, Replacement, Setting, code_of

NAME, _TRIAL = "tilesmith", "tilesmith_trial"
# Beside what `forward` takes: these say again what the mask says, or are not for attention.
_WITHOUT_EFFECT = {"sliding_window", "position_ids", "cache_position", "use_cache"}
_WITHOUT_EFFECT |= {"output_attentions", "output_hidden_states", "output_router_logits"}
_WITHOUT_EFFECT |= {"return_dict", "cache", "past_key_values"}


def _packed(cache: Tensor) -> Tensor:
    """[batch, heads, keys, dim] as [tokens, heads, dim], with sequences heads * keys apart."""
    batch, heads, keys, dim = cache.shape
    tokens = (batch - 1) * heads * keys + keys
    return cache.contiguous().as_strided((tokens, heads, dim), (dim, keys * dim, 1))


def _rows(heads: Tensor) -> Tensor:
    return (heads if heads.stride(-1) == 1 else heads.contiguous()).transpose(1, 2)


def _is_causal(module: Module, stated: bool | None) -> bool:
    """What having no mask means, as for transformers' own `sdpa`."""
    return bool(getattr(module, "is_causal", True) if stated is None else stated)


def forward(
    module: Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    is_causal: bool | None = None,
    output_attentions: bool | None = None,
    **_others: Any,
) -> tuple[Tensor, None]:
    if not hasattr(module, "kernels"):
        raise TilesmithError("this attention was not accelerated, but shares a config that was")
    if dropout:
        raise TilesmithError("an accelerated model has no dropout; call its eval()")
    if output_attentions:
        raise TilesmithError("for output_attentions, call set_attn_implementation('eager') first")
    options: dict[str, Any] = {"softmax_scale": scaling, "softcap": softcap or 0.0, "sinks": s_aux}
    batch, heads, keys, _ = key.shape
    k, v, mask = _rows(key), _rows(value), attention_mask
    if mask is not None and not masks.has_lengths(mask, batch):
        if not (mask.dtype == torch.bool or mask.is_floating_point()):
            raise TilesmithError("a mask of four axes is boolean, or is added to the scores")
        bias = mask[..., :keys]
        options["bias"] = bias if bias.dtype == torch.bool else bias.to(query.dtype).contiguous()
    elif mask is not None:
        options |= {"mask": "causal", "window": mask.shape[1] - 1, "kv_lens": mask[0, 0, 0]}
        if mask.shape[2] == 2:
            k, v = _packed(key), _packed(value)
            firsts = torch.arange(batch, dtype=torch.int32, device=key.device) * (heads * keys)
            starts = torch.nn.functional.pad(firsts + mask[0, 0, 1], (0, 1), value=k.shape[0])
            options |= {"kv_starts": starts, "max_kv_len": keys}
    elif _is_causal(module, is_causal):
        options["mask"] = "causal"
    return module.kernels.attention(_rows(query), k, v, **options), None


AttentionInterface.register(NAME, forward)
AttentionMaskInterface.register(NAME, masks.make)


@dataclasses.dataclass(frozen=True)
class _Layer:
    keys: str  # of a problem line
    window: int
    heads: tuple[int, int, int]  # of Q, of K, and their size


class _Trial:
    """Learns what each layer asks of attention, by running the decoder on two tokens."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._masks: list[tuple[Tensor, int | None]] = []
        self.layers: dict[Module, _Layer] = {}
        self.angles: dict[Module, Any] = {}

    def note_angles(self, module: Module, _inputs: Any, options: dict[str, Any]) -> None:
        self.angles[module] = options.get("position_embeddings")

    def mask(self, **options: Any) -> Tensor:
        options |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
        made = masking_utils.sdpa_mask(**options)
        self._masks.append((made, masks.window_of(options["mask_function"])))
        return made

    def attend(
        self, module: Module, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **options: Any
    ) -> tuple[Tensor, None]:
        (mask,) = rest or (options.pop("attention_mask"),)
        windows = [window for made, window in self._masks if made is mask]
        if not windows:
            raise Left("the model makes or changes its masks itself")
        if windows[0] is not None and not _is_causal(module, options.get("is_causal")):
            raise Left("it has a causal mask, but says that it is not causal")
        given = {name for name, it in options.items() if it is not None}
        if (
            unknown := given
            - _WITHOUT_EFFECT
            - {"dropout", "scaling", "softcap", "s_aux", "is_causal"}
        ):
            raise Left(f"it takes {', '.join(sorted(unknown))}")
        if {query.dtype, key.dtype, value.dtype} != {self._setting.dtype}:
            raise Left(f"its Q, K and V are not all {self._setting.type}")
        (batch, heads, tokens, dim), v_dim = query.shape, value.shape[-1]
        widest = declared("constants", "TS_ATTENTION_WIDEST_V_DIM")["value"]
        if max(dim, v_dim) > widest or key.shape[1] != value.shape[1]:
            raise Left(f"its heads are wider than {widest}, or K and V differ in their number")
        keys = f"heads={heads} kv_heads={key.shape[1]} dim={dim} v_dim={v_dim}"
        keys += f" dtype={self._setting.type} softcap={options.get('softcap') or 0}"
        layer = _Layer(
            f"{keys} sink={'s_aux' in given:d}", windows[0] or 0, (heads, key.shape[1], dim)
        )
        if self.layers.setdefault(module, layer) != layer:
            raise Left("a module attends in more than one way")
        return query.new_zeros(batch, tokens, heads, v_dim), None


@contextlib.contextmanager
def _tried_with(trial: _Trial, decoder: Module) -> Iterator[None]:
    before = decoder.config._attn_implementation
    AttentionInterface.register(_TRIAL, trial.attend)
    AttentionMaskInterface.register(_TRIAL, trial.mask)
    decoder.config._attn_implementation_internal = _TRIAL
    hooks = [
        module.register_forward_pre_hook(trial.note_angles, with_kwargs=True)
        for module in modules_of(decoder)
    ]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
        decoder.config._attn_implementation_internal = before
        for interface in (AttentionInterface, AttentionMaskInterface):
            del interface._global_mapping[_TRIAL]


def _problems(layer: _Layer, setting: Setting) -> list[str]:
    most, start = setting.max_tokens, f"attention {layer.keys} layout=bhsd"
    causal = f"{start} mask=causal window={layer.window}"
    lines = setting.at_each_count(f"{causal} q_len={{0}} kv_len={{0}}")
    for batch in (1, 8, 64):
        for keys in sorted({min(most, 1024), most}):
            lines.append(
                f"{causal} batch={batch} q_len=1 kv_len={keys} max_kv_len={keys} cache=padded"
            )
    return lines + [f"{start} bias=full q_len={count} kv_len={most}" for count in (1, most)]


def modules_of(decoder: Module) -> list[Module]:
    return [it for it in decoder.modules() if "ALL_ATTENTION_FUNCTIONS" in code_of(it)]


def _only_passes_mask_on(module: Module) -> bool:
    """Some change it only for longer inputs than the trial's."""
    nodes = list(ast.walk(ast.parse(textwrap.dedent(code_of(module)))))
    calls = [it for it in nodes if isinstance(it, ast.Call)]
    passed = [
        argument
        for call in calls
        if ast.unparse(call.func) == "attention_interface"
        for argument in (*call.args, *(it.value for it in call.keywords))
    ]
    uses = [it for it in nodes if isinstance(it, ast.Name) and it.id == "attention_mask"]
    return all(it in passed for it in uses)


def plan(
    decoder: Module, joined: set[Module], setting: Setting
) -> list[tuple[Module, Replacement]]:
    """For all layers or none, since they share their masks. Those in `joined` may get `rope`."""
    if not modules_of(decoder) or not decoder._can_set_attn_implementation():
        raise Left("the model does not use transformers' AttentionInterface")
    if decoder.config.output_attentions:
        raise Left("the config asks for output_attentions")
    if not all(map(_only_passes_mask_on, modules_of(decoder))):
        raise Left("the model reads or changes its masks itself")
    trial, ids = _Trial(setting), torch.zeros(1, 2, dtype=torch.long, device=setting.device)
    try:
        with _tried_with(trial, decoder):
            decoder(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False)
    except Left:
        raise
    except Exception as error:
        raise Left(f"the decoder did not run on two tokens: {error}") from error
    if any(module not in trial.layers for module in modules_of(decoder)):
        raise Left("some layers attend to other inputs than text")

    def replacement(module: Module, layer: _Layer) -> Replacement:
        def apply(kernels: Any) -> None:
            module.kernels = kernels

        return Replacement("attention", _problems(layer, setting), apply)

    planned = []
    for module, layer in trial.layers.items():
        angles = trial.angles.get(module) if module in joined else None
        found = rotary.plan(module, layer.heads, angles, setting), replacement(module, layer)
        planned += [(module, it) for it in found if it]
    return planned
