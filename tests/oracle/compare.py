"""Compares `tilesmith problems` with transformers, layer by layer. tools/oracle runs it."""

import itertools
import json
import math
import multiprocessing
import os
import re
import struct
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import simulated
import transformers
from cases import configs
from traced import OUTSIDE, PROBES, Layer, Traced

ROOT = Path(__file__).resolve().parents[2]
CONTEXT = 1 << 20
LEAST_TYPES = 90
MAX_DIM = 512
WORKERS = min(os.cpu_count() or 1, 8)

ACTIVATIONS = {
    "silu": lambda x: x / (1 + math.exp(-x)),
    "relu": lambda x: max(x, 0),
    "relu2": lambda x: max(x, 0) ** 2,
    "gelu": lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + math.tanh(0.7978845608 * (x + 0.044715 * x**3))) / 2,
    "swiglu_clamp": lambda x: x / (1 + math.exp(-1.702 * x)),
}


def run(folder):
    options = ["--json", "--max-tokens=1", f"--context={CONTEXT}", "--dtype=bf16"]
    command = [ROOT / "build" / "tilesmith", "problems", folder, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def attention_of(keys, role):
    dim = int(keys["dim"])
    return {
        "heads": int(keys["heads"]),
        "kv_heads": int(keys.get("kv_heads", keys["heads"])),
        "dim": dim,
        "v_dim": int(keys.get("v_dim", dim)),
        "scale": float(keys.get("softmax_scale", dim**-0.5)),
        "softcap": float(keys.get("softcap", 0)),
        "sink": "sink" in keys,
        "alibi": keys.get("bias") == "alibi",
        "window": int(keys.get("window", 0)),
        "chunk": int(keys["kv_len"]) if "chunked" in role else 0,
    }


def experts_of(keys):
    name, is_gated = keys.get("act", "silu"), keys.get("gated") != "0"
    is_clamped = name == "swiglu_clamp"
    limit = float(keys.get("limit", 7 if is_clamped else "inf"))
    return {key: int(keys[key]) for key in ("hidden", "inter", "experts", "topk")} | {
        "gated": is_gated,
        "bias": "bias" in keys,
        "weight_on_input": keys.get("weight_on") == "input",
        "values": [
            ACTIVATIONS[name](min(gate, limit))
            * (max(min(up, limit), -limit) + is_clamped if is_gated else 1)
            for gate, up in PROBES
        ],
    }


def rope_of(keys):
    dim, norm = int(keys["dim"]), "offset" if "weight_offset" in keys else "rms"
    return {
        "heads": int(keys["heads"]),
        "kv_heads": int(keys.get("kv_heads", keys["heads"])),
        "dim": dim,
        "v_dim": int(keys.get("v_dim", dim)),
        "rotary": int(keys.get("rotary", dim)),
        "adjacent": "pairs" in keys,
        "qk_norm": "" if "qk_norm" not in keys else "plain" if "weights" in keys else norm,
    }


def norm_of(keys):
    return {
        "columns": int(keys["columns"]),
        "layer": keys.get("kind") == "layer",
        "epsilon": math.log(float(keys.get("epsilon", 1e-6))),
        "offset": "weight_offset" in keys,
        "bias": "bias" in keys,
    }


def our_layers(lines):
    layers = defaultdict(Layer)
    # transformers never absorbs the latents' up projection.
    for line in (line for line in lines if "absorbed" not in line.get("role", "")):
        keys = dict(word.split("=") for word in line.get("problem", "").split()[1:])
        for layer in (layers[number] for number in line.get("layers", [])):
            if line["op"] == "gemm":
                n = int(keys["n"]) * int(keys.get("batch", 1))
                layer.matrices.append((n, int(keys["k"]), keys.get("epilogue") == "bias"))
            elif line["op"] == "moe":
                layer.experts.append(experts_of(keys))
            elif line["op"] == "norm":
                layer.norms.append(norm_of(keys))
            elif line["op"] == "rope":
                layer.rope.append(rope_of(keys))
            elif line["op"] == "route":
                layer.routing = keys
            elif line["role"].endswith("decode"):
                layer.attention.append(attention_of(keys, line["role"]))
    return layers


def can_be_joined(matrices, products):
    """Each product is some of the matrices, one above the other, and none is left."""
    if not products:
        return not matrices
    n, *rest = products[0]
    fitting = [matrix for matrix in matrices if list(matrix[1:]) == rest]
    return any(
        can_be_joined(list((Counter(matrices) - Counter(group)).elements()), products[1:])
        for size in range(1, 5)
        for group in set(itertools.combinations(fitting, size))
        if sum(matrix[0] for matrix in group) == n
    )


def are_close(ours, theirs):
    if isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(are_close(ours[k], theirs[k]) for k in theirs)
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(are_close, ours, theirs))
    return math.isclose(ours, theirs, rel_tol=1e-5, abs_tol=1e-6)


def compare(lines, traced):
    """Yields the differences. What we do not list must be named, with its count of layers."""
    ours = our_layers(lines)
    said = "\n".join(line["unserved"] for line in lines if "unserved" in line)
    total = len(traced.layers) - 1
    unserved = Counter()

    def is_noted(op):
        return any(line.get("note", "").startswith(f"{op} is not listed") for line in lines)

    for number in sorted(ours.keys() | traced.layers.keys()):
        mine, theirs = ours[number], traced.layers[number]
        unserved.update(theirs.unserved)
        if not can_be_joined(theirs.matrices, mine.matrices):
            yield f"layer {number} has the matrices {theirs.matrices}, not {mine.matrices}"
        pairs = list(itertools.product(mine.norms, theirs.norms))
        if number != OUTSIDE and not (pairs and all(itertools.starmap(are_close, pairs))):
            yield f"layer {number} has the norms {theirs.norms}, not {mine.norms}"
        if "compressed" in theirs.unserved:
            attention = []
        else:
            attention = [call for call in theirs.attention if call["dim"] <= MAX_DIM]
            unserved["attention decode"] += len(theirs.attention) - len(attention)
        if not are_close(mine.attention, attention):
            yield f"layer {number} has the attention {attention}, not {mine.attention}"
        if mine.rope != theirs.rope and (mine.rope or not is_noted("rope")) and attention:
            yield f"layer {number} has the rope {theirs.rope}, not {mine.rope}"
        is_routed = theirs.routing and (mine.routing or not is_noted("route"))
        if is_routed and not simulated.routes_alike(mine.routing, theirs.routing):
            yield f"layer {number} does not route by {mine.routing}"
        if theirs.experts and not mine.experts and not has_our_activation(theirs.experts[0]):
            unserved["experts with"] += 1
        elif not are_close(mine.experts, theirs.experts):
            yield f"layer {number} has the experts {theirs.experts}, not {mine.experts}"
    for kind, count in (+unserved).items():
        counts = re.findall(rf"{kind}(?! of one).*?, in (\d+) of {total} layers", said)
        if sum(map(int, counts)) != count:
            yield f"{count} of {total} layers have {kind}, but we say: {said!r}"
    if said and not +unserved:
        yield f"all of it can be served, but we say: {said!r}"


def has_our_activation(experts):
    keys = experts | {"gated": str(int(experts["gated"]))}
    return any(
        are_close(experts_of(keys | {"act": name})["values"], experts["values"])
        for name in ACTIVATIONS
    )


def write_header(path, shapes):
    entries = {name: {"dtype": "BF16", "shape": shape} for name, shape in shapes.items()}
    header = json.dumps(entries).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)


def differences(label, keys, folder):
    traced = Traced(keys)
    for text in (json.dumps(keys), traced.saved_config):
        (folder / "config.json").write_text(text)
        lines = run(folder)
        yield from compare(lines, traced)
    # Real weights must draw no remark, under either of their names.
    for shapes in traced.tensors() if label != "default" else []:
        write_header(folder / "model.safetensors", shapes)
        yield from (f"with weights: {line}" for line in run(folder) if line not in lines)


def check(model_type):
    found = []
    cases = list(configs(model_type))
    for label, keys in cases:
        with tempfile.TemporaryDirectory() as folder:
            try:
                wrong = list(itertools.islice(differences(label, keys, Path(folder)), 3))
            except Exception:
                wrong = [traceback.format_exc(limit=-2)]
        found += [f"{model_type}, {label}: {text}" for text in wrong]
    return len(cases), found


def shared_types():
    """The decoders that both know. A multimodal type stands for its language model's."""
    text = "\n".join(path.read_text() for path in sorted(ROOT.glob("configs/models/*.lua")))
    lists = re.findall(r'^family ("[^"]+")|^  also = (.*)', text, re.MULTILINE)
    names = re.findall(r'"([^"]+)"', " ".join(itertools.chain(*lists)))
    return [
        name
        for name in names
        if name in transformers.CONFIG_MAPPING
        and "text_config" not in transformers.CONFIG_MAPPING[name].sub_configs
    ]


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    types = sys.argv[1:] or shared_types()
    with simulated.built(), multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        rotated = pool.map_async(simulated.rotation_differences, simulated.ROTATING.keys() & types)
        results = pool.map(check, types, chunksize=1)
        wrong = list(itertools.chain(*rotated.get()))
    print(*wrong, sep="\n", end="\n" * bool(wrong))
    for _, found in results:
        for text in found:
            print(text)
    failed = sum(bool(found) for _, found in results)
    built = sum(count for count, _ in results)
    print(f"{len(types) - failed} model types agree, {failed} differ; {built} models were built")
    assert sys.argv[1:] or len(types) >= LEAST_TYPES, "configs/models/ has lost families"
    return 1 if failed or wrong else 0


if __name__ == "__main__":
    sys.exit(main())
