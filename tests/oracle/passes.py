"""How a model of transformers normalises, rotates and routes, found by probing it."""

import contextlib
import inspect
import math
import re
from dataclasses import dataclass
from unittest import mock

import torch

TOKENS = 16
SMALL = 2.0**-30  # whose square is nothing beside an epsilon
ANGLES = ("cos", "sin", "freqs_cis")


def probe(function, arguments):
    """The count of rotated elements, and whether the first one's partner is the second."""

    def result(sine):
        real = dict(arguments)
        for name, it in arguments.items():
            if name in ANGLES:
                value = {"cos": 0, "sin": sine, "freqs_cis": sine * 1j}[name]
                real[name] = torch.full(it.shape, value)
            elif torch.is_tensor(it) and it.is_floating_point():
                real[name] = torch.arange(1.0, it.shape[-1] + 1).expand(it.shape).contiguous()
        out = function(**real)
        return (out[0] if isinstance(out, tuple) else out).flatten(0, -2)[0]

    return int((result(0.0) == 0).sum()), result(1.0)[0].item() == -2


def kind_of_norm(norm, dim):
    """Empty unless it is an RMS norm of one head."""
    weight = getattr(norm, "weight", None)
    if not re.search("RMSNorm|L2Norm", type(norm).__name__):
        return ""
    if weight is None or weight.shape != (dim,):
        return "plain" if weight is None else ""
    with mock.patch.dict(norm._parameters, weight=torch.zeros(dim)):
        return "offset" if type(norm).forward(norm, torch.ones(1, dim)).any() else "rms"


def stream_norm(norm, columns):
    """What `norm` would have to be told. Its epsilon shows in what it makes of a small input."""

    def result(x, weight):
        given = {"weight": torch.full((columns,), weight), "bias": torch.zeros(columns)}
        own = {name: given[name] for name, it in norm._parameters.items() if it is not None}
        with mock.patch.dict(norm._parameters, own):
            return type(norm).forward(norm, x[None])[0, 0].item()

    signs, has_weight = (-1.0) ** torch.arange(columns), getattr(norm, "weight", None) is not None
    offset = has_weight and result(signs, 0.0) != 0
    return {
        "columns": columns,
        "layer": result(torch.ones(columns), 1.0) == 0,
        "epsilon": math.log((SMALL / result(SMALL * signs, 1.0 - offset)) ** 2),
        "offset": offset,
        "bias": getattr(norm, "bias", None) is not None,
    }


class Rotations(contextlib.ExitStack):
    """While it is open, `events` gains each call of a rotating function. Others add the norms."""

    def __init__(self, modeling):
        super().__init__()
        self.modeling, self.events, self.probed = modeling, [], {}

    def __enter__(self):
        for name, function in vars(self.modeling).items():
            if name.startswith("apply_rotary"):
                self.enter_context(mock.patch.object(self.modeling, name, self.noting(function)))
        return self

    def noting(self, function):
        # One that a kernel from the hub may replace is wrapped in a module.
        names = inspect.signature(function).parameters
        names = ("q", "k", "cos", "sin", "unsqueeze_dim") if "args" in names else names

        def noted(*args, **kwargs):
            given = dict(zip(names, args, strict=False)) | kwargs
            key = (function, *(getattr(it, "shape", None) for it in given.values()))
            if key not in self.probed:
                self.probed[key] = probe(function, given)
            self.events.append(self.probed[key])
            return function(*args, **kwargs)

        return noted

    def take(self, attention, query, key, value):
        """The rope before this attention. A latent cache is written as rope's page says."""
        events, self.events = self.events, []
        turns = [i for i, event in enumerate(events) if isinstance(event, tuple)]
        rotary, adjacent = events[turns[0]] if turns else (0, False)
        sizes = [query.shape[1], key.shape[1], query.shape[3], value.shape[3]]
        if getattr(attention, "kv_lora_rank", None):
            sizes[1:] = 1, attention.qk_rope_head_dim, attention.kv_lora_rank
        kind = ""
        for name, norm in attention.named_children():
            if re.fullmatch("(q|qk|query)_(layer)?norm", name):
                kind = kind_of_norm(norm, sizes[2])
                if kind != "plain" and turns and norm not in events[: turns[0]]:
                    kind = ""  # its weights would have to be rotated too
        found = dict(zip(("heads", "kv_heads", "dim", "v_dim"), sizes, strict=True))
        return [found | {"rotary": rotary, "adjacent": adjacent, "qk_norm": kind}]


@dataclass
class Routing:
    logits: torch.Tensor
    bias: torch.Tensor | None
    weights: torch.Tensor  # [tokens, experts], and 0 for those that are not chosen


class Logits(torch.overrides.TorchFunctionMode):
    def __init__(self, experts):
        super().__init__()
        self.experts, self.last = experts, None

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        out = function(*args, **kwargs or {})
        if function is torch.nn.functional.linear and out.shape[-1] == self.experts:
            self.last = out.clone().view(-1, self.experts)
        return out


class ChosenError(Exception):
    """Ends a block's work at its experts."""


def give_values(block, hidden):
    """To all but the experts and the attention. Returns the bias that only the choice sees."""
    bias = None
    for path, module in block.named_modules():
        if re.search("experts|share|attn", path):
            continue
        module.to_empty(device="cpu", recurse=False)
        for name, tensor in (module._parameters | module._buffers).items():
            if tensor is None or not tensor.is_floating_point() or "scale" in name:
                tensor is None or tensor.fill_(1)
            elif re.search("correction_bias|expert_bias", name):
                bias = tensor.normal_(0, 0.1).flatten()
            else:
                tensor.normal_(0, hidden**-0.5)
    return bias


@torch.no_grad()
def routing_of(block, hidden):
    torch.manual_seed(0)
    bias, x = give_values(block, hidden), torch.randn(1, TOKENS, hidden)

    def stop(_x, *choice, **_):
        raise ChosenError(*choice)

    block.experts.forward = stop
    with Logits(block.experts.num_experts) as logits:
        try:
            # Gemma 4 has no block for its router and its experts.
            choice = block.router(x[0])[:0:-1] if hasattr(block, "self_attn") else block(x)
        except ChosenError as chosen:
            choice = chosen.args[:2]
    if not choice:  # Llama 4 weighs every expert's input
        return Routing(logits.last, bias, block.router(x[0])[0])
    ids, weights = (it.view(TOKENS, -1) for it in choice)
    if re.search(r"states \* self.routed_scaling_factor", inspect.getsource(type(block).forward)):
        weights = weights * block.routed_scaling_factor  # it scales the experts' sum instead
    return Routing(logits.last, bias, torch.zeros_like(logits.last).scatter(1, ids, weights))
