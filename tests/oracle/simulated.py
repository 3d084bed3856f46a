"""Holds the kernels of route and rope, on the simulator, against transformers' own code."""

import contextlib
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "runtime" / "python"))

import tilesmith  # noqa: E402

CONFIG = 'route { general = true, dtype = "f32" } rope { dtype = "f16", dim = 64 }'
TOKENS, HEADS, KV_HEADS, DIM = 9, 4, 2, 64
# Each with rope's options, and the model's keys.
ROTATING = {
    "llama": ({}, {}),
    "qwen3": ({"qk_norm": True}, {}),
    "gemma3_text": ({"qk_norm": True, "weight_offset": 1}, {}),
    "stablelm": ({}, {"partial_rotary_factor": 0.25}),
    "glm4": ({"pairs": "adjacent"}, {"partial_rotary_factor": 0.5}),
    "llama4_text": ({"pairs": "adjacent", "qk_norm": True}, {"intermediate_size_mlp": 8}),
}
folders = []


@contextlib.contextmanager
def built():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "c.lua").write_text(CONFIG)
        command = [ROOT / "build/tilesmith", "build", "c.lua", "--arch", "gfx942", "-o", "set"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=folder)
        folders.append(Path(folder, "set"))
        yield


@functools.cache
def kernels():
    """Each worker opens its own."""
    simulator = str(ROOT / "build/libtilesmith-sim.so")
    return tilesmith.KernelSet(folders[0], simulate="gfx942", library=simulator)


def routes_alike(keys, theirs):
    """Whether route, called as a problem line's keys say, gives the model's weights."""
    if not keys or int(keys["experts"]) != theirs.logits.shape[1]:
        return False
    if ("bias" in keys) != (theirs.bias is not None):
        return False
    kinds = dict.fromkeys(("topk", "groups", "top_groups", "renormalise"), int)
    kinds |= {"score": str, "group_score": str, "factor": float}
    options = {key: kind(keys[key]) for key, kind in kinds.items() if key in keys}
    ids, weights = kernels().route(theirs.logits, bias=theirs.bias, **options)
    ours = torch.zeros_like(theirs.logits).scatter(1, ids.long(), weights)
    return torch.allclose(ours, theirs.weights, rtol=1e-4, atol=0)


def keep_heads(module, query, key, value, *_, **__):
    module.rotated = [it[0].transpose(0, 1) for it in (query, key)]
    return query.transpose(1, 2), None


transformers.AttentionInterface.register("keeping", keep_heads)


def small_model(model_type):
    sizes = {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "head_dim": DIM}
    sizes |= {"hidden_size": HEADS * DIM, "intermediate_size": 8, "num_hidden_layers": 1}
    keys = sizes | {"vocab_size": 50, "pad_token_id": 0} | ROTATING[model_type][1]
    config = transformers.CONFIG_MAPPING[model_type](**keys)
    return transformers.AutoModel.from_config(config, attn_implementation="keeping").eval()


@torch.no_grad()
def rotation_differences(model_type):
    torch.manual_seed(0)
    model, options = small_model(model_type), dict(ROTATING[model_type][0])
    attention, seen = model.layers[0].self_attn, {}

    def keep(name, _module, _inputs, out):
        """Rounded as rope takes it, so that the model goes on from the same values."""
        seen[name] = out.half().view(TOKENS, -1, DIM)
        return seen[name].float().view(out.shape)

    for name in "qk":
        getattr(attention, f"{name}_proj").register_forward_hook(functools.partial(keep, name))
        if norm := getattr(attention, f"{name}_norm", None):
            options[f"{name}_weight"] = norm.weight.copy_(torch.randn(DIM).half()).half()
    if "qk_norm" in options:
        options["epsilon"] = model.config.rms_norm_eps
    positions = torch.randperm(200)[:TOKENS]
    model(torch.randint(1, 50, (1, TOKENS)), position_ids=positions[None], use_cache=False)

    kind = ["sliding_attention"] if model_type == "gemma3_text" else []
    angles = model.rotary_emb(torch.zeros(1), torch.arange(200)[None], *kind)
    halves = (it.chunk(2, -1)[0] for it in angles)
    table = torch.cat(
        tuple(halves) if isinstance(angles, tuple) else (angles.real, angles.imag), -1
    )
    k = torch.empty_like(seen["k"])
    q = kernels().rope(*seen.values(), cos_sin=table[0], positions=positions, k_out=k, **options)
    return [
        f"{model_type}: rope's {name} is off by {(ours - theirs).abs().max():.3g}"
        for name, ours, theirs in zip("qk", (q.float(), k.float()), attention.rotated, strict=True)
        if not torch.allclose(ours, theirs, rtol=2**-10, atol=1e-5)
    ]
