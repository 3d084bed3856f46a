"""What a model of transformers holds and does, seen by running it on the meta device."""

import copy
import importlib
import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field

import torch
import transformers
from passes import Rotations, routing_of, stream_norm
from transformers.core_model_loading import revert_weight_conversion
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.pytorch_utils import Conv1D

OUTSIDE = -1
# Gate and up, on both sides of every limit in use.
PROBES = [(-11.0, 3.0), (-1.5, -12.0), (0.75, 2.0), (2.5, -0.5), (12.0, 11.0)]
# Parameters of two dimensions that multiply nothing.
TABLES = re.compile(r"A_log|bias$|_ape$")
STREAM_NORM = re.compile(r"\.(norm_attn_norm\.)?(\w*norm(_?\d)?|ln_\w+)(?<!attn_norm)")


@dataclass
class Layer:
    matrices: list = field(default_factory=list)  # (n, k, has a bias)
    attention: list = field(default_factory=list)
    experts: list = field(default_factory=list)
    norms: list = field(default_factory=list)  # those of the residual stream
    rope: list = field(default_factory=list)
    routing: object = None  # a Routing, in the last layer of experts
    unserved: set = field(default_factory=set)


def model_class(config):
    name = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type)
    if name:
        return getattr(transformers, name)
    module = importlib.import_module(type(config).__module__.replace("configuration", "modeling"))
    fitting = [
        found
        for found in vars(module).values()
        if isinstance(found, type)
        and issubclass(found, transformers.PreTrainedModel)
        and found.config_class is type(config)
    ]
    for ending in ("ForCausalLM", "TextModel"):
        for found in fitting:
            if found.__name__.endswith(ending):
                return found
    raise LookupError(f"no decoder takes a {type(config).__name__}")


def make_config(keys):
    keys = copy.deepcopy(keys)
    return transformers.CONFIG_MAPPING[keys.pop("model_type")](**keys)


def mask_of(batch_size, q_length, kv_length, local_size=None, **_):
    mask = torch.empty(batch_size, 1, q_length, kv_length, device="meta")
    is_chunked = "chunked" in sys._getframe(1).f_code.co_name
    mask.reach = {"chunk" if is_chunked else "window": local_size or 0}
    return mask


def attend(module, query, key, value, attention_mask, scaling=None, **options):
    reach = getattr(attention_mask, "reach", {"window": options.get("sliding_window") or 0})
    if type(module).__name__ == "OPTAttention":
        scaling = module.scaling  # it has scaled the queries itself
    module.rope += module.rotations.take(module, query, key, value)
    module.calls.append(
        {
            "heads": query.shape[1],
            "kv_heads": key.shape[1],
            "dim": query.shape[3],
            "v_dim": value.shape[3],
            "scale": scaling or query.shape[3] ** -0.5,
            "softcap": options.get("softcap") or 0,
            "sink": options.get("s_aux") is not None,
            "alibi": getattr(module.config, "alibi", False),
            "window": 0,
            "chunk": 0,
        }
        | reach
    )
    return query.new_empty(query.shape[0], query.shape[2], query.shape[1], value.shape[3]), None


transformers.AttentionInterface.register("traced", attend)
transformers.AttentionMaskInterface.register("traced", mask_of)


def alibi_attention(module):
    """BLOOM and MPT have attention of their own, which cannot be replaced."""
    heads = getattr(module, "num_heads", None) or module.n_heads
    scale = getattr(module, "inv_norm_factor", None) or module.softmax_scale
    sizes = {"heads": heads, "kv_heads": heads, "dim": module.head_dim, "v_dim": module.head_dim}
    return sizes | dict(scale=scale, softcap=0, sink=False, alibi=True, window=0, chunk=0)


def activation_values(module, is_gated):
    if is_gated and hasattr(module, "_apply_gate"):
        return module._apply_gate(torch.tensor(PROBES)).flatten().tolist()
    inner = getattr(module, "mlp", module)
    function = getattr(inner, "act_fn", None) or inner.activation_fn
    return [function(torch.tensor(gate)).item() * (up if is_gated else 1) for gate, up in PROBES]


def trace_experts(module, parent, layer):
    """Routing depends on values, which the meta device lacks, so the experts are only measured."""
    tensors = dict(module.named_parameters())
    weights = [tensor for name, tensor in tensors.items() if "bias" not in name]
    count = module.num_experts
    is_gated = "up_proj" not in tensors

    def forward(x, chosen=None, *_, **__):
        hidden = x.shape[-1]
        rows = sum(tensor.numel() for tensor in weights) // (count * hidden)
        layer.experts.append(
            {
                "hidden": hidden,
                "inter": rows // (3 if is_gated else 2),
                "experts": count,
                "topk": parent.top_k if chosen is None else chosen.shape[-1],
                "gated": is_gated,
                "bias": len(weights) < len(tensors),
                "weight_on_input": chosen is None,
                "values": activation_values(module, is_gated),
            }
        )
        return x

    module.forward = forward


def unserved_kind(module):
    name = type(module).__name__
    for pattern, kind in [
        ("Mixer$|MambaLayer$", "Mamba"),
        ("DeltaNet$|(Delta|TextLinear|Lightning)Attention$", "linear attention"),
        ("ShortConv$", "convolution"),
        ("Indexer$", "sparse attention's indexer"),
        ("V4Compressor$", "compressed"),
        ("CrossAttention$", "cross-attention"),
    ]:
        if re.search(pattern, name):
            return kind
    return None


def matrices_of(module):
    for name, tensor in module.named_parameters(recurse=False):
        if tensor.dim() == 2 and not TABLES.search(name):
            n, k = tensor.shape[::-1] if isinstance(module, Conv1D) else tensor.shape
            yield n, k, isinstance(getattr(module, "bias", None), torch.nn.Parameter)


class Traced:
    """`layers` has a Layer for each number, and under OUTSIDE what is outside them."""

    def __init__(self, keys):
        self.config = make_config(keys)
        self.saved_config = self.config.to_json_string()
        chosen = model_class(self.config)
        is_traceable = keys["model_type"] not in ("bloom", "mpt")
        self.config._attn_implementation = "traced" if is_traceable else "eager"
        with torch.device("meta"):
            self.model = chosen(self.config).eval()
        self.layers, self.blocks = defaultdict(Layer), []
        self.rotations = Rotations(sys.modules[chosen.__module__])
        for name, module in self.decoder_modules():
            self.watch(name, module, is_traceable)
        if self.model.get_output_embeddings() is None:
            rows, columns = self.model.get_input_embeddings().weight.shape
            self.layers[OUTSIDE].matrices.append((rows, columns, False))
        if is_traceable:
            with torch.no_grad(), self.rotations:
                token = torch.zeros(1, 1, dtype=torch.long, device="meta")
                self.model(input_ids=token, attention_mask=torch.ones_like(token), use_cache=False)
        self.state = self.model.state_dict()
        for layer, block in self.blocks[-1:]:
            layer.routing = routing_of(block, self.config.hidden_size)

    def decoder_modules(self):
        for name, module in self.model.named_modules():
            if not re.search(r"experts\.mlp|embed_tokens_extend", name):
                yield name, module

    def watch(self, name, module, is_traceable):
        number = re.search(r"\b(?:layers|h|blocks)\.(\d+)", name)
        layer = self.layers[int(number[1]) if number else OUTSIDE]
        module.calls, module.rope, module.rotations = layer.attention, layer.rope, self.rotations
        if name.endswith(".experts"):
            block = self.model.get_submodule(name.rpartition(".")[0])
            trace_experts(module, block, layer)
            self.blocks += [] if getattr(block, "is_hash", False) else [(layer, block)]
        elif not isinstance(module, torch.nn.Embedding) and not name.endswith("norm"):
            layer.matrices += matrices_of(module)
        if not is_traceable and type(module).__name__.endswith("Attention"):
            layer.attention.append(alibi_attention(module))
            sizes = {key: layer.attention[-1][key] for key in ("heads", "kv_heads", "dim", "v_dim")}
            layer.rope.append(sizes | {"rotary": 0, "adjacent": False, "qk_norm": ""})
        if number and STREAM_NORM.fullmatch(name[number.end() :]):
            layer.norms.append(stream_norm(module, self.config.hidden_size))
        kind = unserved_kind(module)
        if kind:
            layer.unserved.add(kind)
        # These keep their input's shape. Running them would take most of the time.
        class_name = type(module).__name__
        is_idle = class_name.endswith(("RMSNorm", "LayerNorm", "MLP"))
        is_idle = is_idle and not hasattr(module, "experts")
        if is_idle or kind in ("Mamba", "linear attention", "convolution"):
            is_paired = "Lightning" in class_name

            def skip(hidden_states, *_, **__):
                self.rotations.events.append(module)
                return (hidden_states, None) if is_paired else hidden_states

            module.forward = skip

    def tensors(self):
        """Their shapes by name: as the model holds them, and as it saves them."""
        held = self.state
        for tensors in (held, revert_weight_conversion(self.model, dict(held))):
            yield {name: list(tensor.shape) for name, tensor in tensors.items()}
