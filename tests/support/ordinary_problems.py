"""Prints COUNT random problems such as models and programs ask for. Usage: SEED COUNT [small]"""

import random
import sys

draw = random.Random(int(sys.argv[1]))
SMALL = sys.argv[3:] == ["small"]  # for the simulator
HALVES = ("bf16", "f16")
ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu", "relu2")
GATES = (*ACTIVATIONS, "swiglu_clamp", "silu_clamp")


def size(most, small_most, *multiples):
    multiple = draw.choice(multiples or (1,))
    return (
        max(1, int((small_most if SMALL else most) ** draw.uniform(0.3, 1)) // multiple) * multiple
    )


def sometimes(chance, **keys):
    return keys if draw.random() < chance else {}


def epilogue():
    steps = [*["bias"] * (draw.random() < 0.5), *[draw.choice(ACTIVATIONS)] * (draw.random() < 0.4)]
    steps += [draw.choice(("add", "mul", "bilinear"))] * (draw.random() < 0.4)
    return {"epilogue": "+".join(steps)} if steps else {}


def types(with_4_bits):
    if draw.random() < 0.35:
        dtype = draw.choice(("fp8", "fp8", "i8", "e5m2", "e5m2fnuz"))
        return {"dtype": dtype, "scale": draw.choice(("tensor", "row", "block"))}
    keys = {"dtype": draw.choice(HALVES)}
    if with_4_bits and draw.random() < 0.4:
        keys["weights"] = draw.choice(("int4", "mxfp4"))
        if keys["weights"] == "int4":
            keys["group"] = draw.choice((32, 64, 128, 256))
    return keys


def product(packed):
    widths = (128, 128, 64, 16, 8, 4, 2, 1)
    keys = {"m": size(8192, 200), "n": size(32768, 300, *widths), "k": size(16384, 600, *widths)}
    keys |= types(packed) | epilogue() | sometimes(0.15, batch=draw.randint(2, 3))
    outs = ("f32", "f16") if "scale" in keys else ("f32",)
    keys |= sometimes(0.2, out=draw.choice(outs))
    if packed:
        return keys | sometimes(0.4, gated=draw.choice(GATES))
    if "scale" not in keys:
        keys |= sometimes(0.1, dtype="f32") or sometimes(0.1, dtype="i8", out="i32")
    return keys | sometimes(0.4, layout=draw.choice(("nn", "tn", "tt")))


def moe():
    experts = draw.choice((4, 8) if SMALL else (8, 16, 64, 128, 256))
    keys = {"tokens": size(8192, 40), "experts": experts, "topk": draw.choice((1, 2, 4))}
    keys |= {"hidden": size(8192, 256, 256, 64, 32), "inter": size(8192, 256, 128, 64, 16)}
    keys |= types(True) | sometimes(0.2, bias=1) | sometimes(0.1, out="f32")
    if "scale" in keys:
        keys |= sometimes(0.3, x_type="f16")
    if draw.random() < 0.2:
        return keys | {"gated": 0, "act": draw.choice(ACTIVATIONS)}
    return keys | {"act": draw.choice(GATES)}


def attention():
    kv_heads, keys_seen = draw.choice((1, 2) if SMALL else (1, 2, 8)), size(16384, 200)
    dims = (32, 40, 64, 64, 72, 80, 96, 100, 112, 128, 128, 128, 160, 192, 224, 256)
    keys = {"batch": size(32, 2), "heads": kv_heads * draw.choice((1, 4, 7)), "kv_heads": kv_heads}
    keys |= {"q_len": draw.choice((1, 4, keys_seen)), "kv_len": keys_seen, "dim": draw.choice(dims)}
    keys |= {"dtype": draw.choice(HALVES)} | sometimes(0.1, v_dim=draw.choice((64, 128)))
    keys |= sometimes(0.6, mask="causal") | sometimes(0.2, window=size(4096, 100))
    keys |= sometimes(0.4, page=draw.choice((1, 16, 64, 256))) | sometimes(0.25, kv="fp8")
    keys |= sometimes(0.2, softcap=30) | sometimes(0.25, bias=draw.choice(("alibi", "full")))
    return keys | sometimes(0.2, sink=1) | sometimes(0.2, lse=1) | sometimes(0.1, out="f32")


def norm():
    keys = {"rows": size(65536, 60), "columns": size(20000, 3000, 128, 128, 64, 8, 1)}
    keys |= {"dtype": draw.choice((*HALVES, "f32"))} | sometimes(0.2, out=draw.choice(HALVES))
    return keys | sometimes(0.4, kind="layer", bias=1) | sometimes(0.4, residual=1)


def rope():
    kv_heads, dim = draw.choice((1, 2, 8)), draw.choice((40, 64, 80, 96, 128, 128, 256))
    keys = {"tokens": size(8192, 40), "heads": kv_heads * draw.choice((1, 7)), "kv_heads": kv_heads}
    keys |= {"dim": dim, "dtype": draw.choice(HALVES)} | sometimes(0.3, rotary=dim // 4)
    return keys | sometimes(0.3, qk_norm=1) | sometimes(0.3, kv="fp8") | sometimes(0.6, page=16)


def route():
    experts = draw.choice((8, 60, 64, 128, 160, 256, 288, 384, 512))
    keys = {"tokens": size(8192, 60), "experts": experts, "topk": min(draw.randint(1, 10), experts)}
    keys |= {"dtype": draw.choice((*HALVES, "f32"))} | sometimes(0.4, score="sigmoid", bias=1)
    return keys | sometimes(0.3 * (experts % 32 == 0), groups=8, top_groups=4)


makers = {"gemm": lambda: product(False), "flatmm": lambda: product(True)}
makers |= {"moe": moe, "attention": attention, "norm": norm, "rope": rope, "route": route}
for name in draw.choices(list(makers), (3, 3, 2, 3, 1, 1, 1), k=int(sys.argv[2])):
    print(name, *(f"{key}={value}" for key, value in makers[name]().items()))
