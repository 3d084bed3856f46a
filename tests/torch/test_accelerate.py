"""Accelerated models against their own logits.

The truth is the model in float32, and the yardstick is the error of that model in PyTorch's bf16.
Ours may be 1.5 times that as a root mean square.
"""

import copy
import importlib.util
import os
import shutil
import tempfile
import unittest
import warnings
import weakref
from pathlib import Path
from unittest import mock

import tilesmith
import torch
import transformers
from families import FAMILIES, small_model, with_images
from machine import BACKEND, DEVICE, ON_GPU, SIMULATE

RMS_FACTOR = 1.5
TOKENS = 40 if ON_GPU else 7
PADDING = 3


def accelerate(model):
    return tilesmith.accelerate(model, max_tokens=16, simulate=SIMULATE or None, verbose=False)


def three_of(model):
    """The truth, PyTorch's bf16, and ours with its report."""
    model = model.to(DEVICE)
    theirs, ours = (copy.deepcopy(model).bfloat16() for _ in range(2))
    return (model, theirs, ours), accelerate(ours)


def size(model):
    storages = (it.untyped_storage() for it in (*model.parameters(), *model.buffers()))
    return sum({it.data_ptr(): it.nbytes() for it in storages}.values())


def prompts():
    return torch.randint(2, 128, (2, TOKENS), generator=torch.Generator().manual_seed(1)).to(DEVICE)


def padded(columns):
    mask = torch.ones(2, TOKENS, dtype=torch.long, device=DEVICE)
    mask[1, columns] = 0
    return mask


def in_steps(model, mask, cache, forward=None):
    """The logits of the tokens that count, of which the last two are decoded one at a time."""
    ids, parts = prompts(), []
    for start, end in ((0, TOKENS - 2), (TOKENS - 2, TOKENS - 1), (TOKENS - 1, TOKENS)):
        given = model.prepare_inputs_for_generation(
            ids[:, start:end],
            past_key_values=cache,
            attention_mask=mask[:, :end],
            position_ids=(mask.cumsum(-1) - 1).clamp(min=0)[:, start:end],
            use_cache=True,
        )
        parts.append((forward if forward and start else model)(**given).logits.clone())
    return torch.cat(parts, 1)[mask.bool()]


def dynamic(model):
    return transformers.DynamicCache(config=model.config)


def static(model):
    return transformers.StaticCache(config=model.config, max_cache_len=TOKENS + 5)


SCENES = {
    "no mask": lambda model: model(prompts(), use_cache=False).logits,
    "left padding": lambda model: in_steps(model, padded(slice(PADDING)), dynamic(model)),
    "a static cache": lambda model: in_steps(model, padded([]), static(model)),
    "a static cache and padding": lambda it: in_steps(it, padded(slice(PADDING)), static(it)),
    "holes in the mask": lambda model: in_steps(model, padded([1, 3]), dynamic(model)),
}


class Judged(unittest.TestCase):
    def setUp(self):
        self.enterContext(torch.no_grad())
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("error", tilesmith.GeneralInstanceWarning)

    def assert_as_close(self, label, truth, theirs, ours):
        errors = [(it.float() - truth).square().mean().sqrt().item() for it in (theirs, ours)]
        if os.environ.get("TILESMITH_TEST_VERBOSE"):
            print(f"{label}: {errors[1] / errors[0]:.2f} of PyTorch's error")
        self.assertLess(errors[0], truth.std().item() / 10, "the yardstick measures nothing")
        self.assertLess(errors[1], RMS_FACTOR * errors[0])


class Families(Judged):
    def check(self, family):
        models, report = three_of(small_model(family))
        for module, reason in report.left:
            self.assertRegex(reason, "no kernel for .*Embedding|GptOssTopKRouter", module)
        self.assertLessEqual({"attention", "norm"}, {entry.text for entry in report.replaced})
        for name, scene in SCENES.items():
            with self.subTest(name):
                self.assert_as_close(f"{family}, {name}", *map(scene, models))

    def test_one_whose_config_asks_for_attention_s_weights_keeps_its_attention(self):
        model = small_model("llama", output_attentions=True).to(DEVICE).bfloat16()
        self.assertRegex(str(accelerate(model)), "self_attn.*asks for output_attentions")
        self.assertEqual(len(model(prompts()).attentions), 2)

    def test_llama4_with_its_chunks_and_a_router_that_is_a_linear(self):
        sizes = {"num_local_experts": 4, "num_experts_per_tok": 4, "intermediate_size_mlp": 128}
        models, report = three_of(small_model("llama4_text", **sizes, attention_chunk_size=4))
        self.assertIn("attention", dict(report.replaced).values())
        # transformers 5.17 cannot make its masks for a static cache.
        for name in ("no mask", "left padding", "holes in the mask"):
            with self.subTest(name):
                self.assert_as_close(f"llama4, {name}", *map(SCENES[name], models))


for _family in FAMILIES:
    setattr(Families, f"test_{_family}", lambda self, family=_family: self.check(family))


def quantise_to_fp8(model):
    """As transformers loads such a checkpoint. Returns a copy that has the values in float32."""
    from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

    truth, config = copy.deepcopy(model), transformers.FineGrainedFP8Config()
    plain = dict(truth.named_parameters())
    replace_with_fp8_linear(model.bfloat16(), ["lm_head"], config)
    for name, parameter in list(model.named_parameters()):
        if parameter.dtype == torch.float8_e4m3fn:
            blocks = plain[name].unflatten(-1, (-1, 128)).unflatten(-3, (-1, 128))
            scales = blocks.abs().amax((-3, -1), keepdim=True) / 448 * (1 + torch.rand(()))
            codes = (blocks / scales).to(parameter.dtype)
            blocks.copy_(codes.float() * scales)
            owner, _, leaf = name.rpartition(".")
            for ending, it in (
                ("", codes.view_as(plain[name])),
                ("_scale_inv", scales[..., 0, :, 0]),
            ):
                setattr(model.get_submodule(owner), leaf + ending, torch.nn.Parameter(it, False))
    return truth.to(DEVICE), model.to(DEVICE).eval()


def round_to_fp8(x):
    blocks = x.float().unflatten(-1, (-1, 128))
    scales = blocks.abs().amax(-1, keepdim=True).clamp(min=1e-30) / 448
    return ((blocks / scales).to(torch.float8_e4m3fn).float() * scales).flatten(-2).to(x.dtype)


def save_compressed(model, scheme, folder):
    from compressed_tensors import ModelCompressor, quantization

    config = quantization.QuantizationConfig(config_groups={scheme: ["Linear"]}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for module in model.modules():
        if hasattr(module, "weight_scale"):
            weights, scale = module.quantization_scheme.weights, module.weight_scale
            largest = module.weight.unflatten(-1, (scale.shape[-1], -1)).abs().amax(-1)
            scale.copy_(largest / (448 if weights.num_bits == 8 else 6))
            module.weight_zero_point.copy_(
                torch.randint(-1, 2, scale.shape) * (not weights.symmetric)
            )
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)


class Quantised(Judged):
    def test_fp8_projections_and_experts(self):
        """The yardstick rounds its activations to fp8 too, as the checkpoint asks."""
        sizes = {"mlp_only_layers": [0], "head_dim": 128}
        truth, ours = quantise_to_fp8(small_model("qwen3_moe", **sizes))
        theirs = copy.deepcopy(truth).bfloat16()
        for name, module in theirs.named_modules():
            if name.endswith(("_proj", ".experts")):
                module.register_forward_pre_hook(lambda _, x: (round_to_fp8(x[0]), *x[1:]))
        report = accelerate(ours)
        self.assertLessEqual(
            {"flatmm", "flatmm with silu", "moe"}, {*dict(report.replaced).values()}
        )
        self.assertNotIn(torch.float8_e4m3fn, {it.dtype for it in ours.parameters()})
        self.assert_as_close("fp8", *map(SCENES["left padding"], (truth, theirs, ours)))

    @unittest.skipUnless(importlib.util.find_spec("compressed_tensors"), "needs compressed-tensors")
    def test_checkpoints_of_compressed_tensors(self):
        """The yardstick is that library's own model, which expands the weights."""
        for scheme in ("W4A16", "W4A16_ASYM", "FP8_DYNAMIC"):
            with self.subTest(scheme), tempfile.TemporaryDirectory() as folder:
                save_compressed(small_model("llama").bfloat16(), scheme, folder)
                truth, theirs, ours = (
                    transformers.AutoModelForCausalLM.from_pretrained(folder).to(DEVICE)
                    for _ in range(3)
                )
                truth(prompts())
                for module in torch.nn.Module.float(truth).modules():
                    module.quantization_enabled = False
                report = accelerate(ours)
                self.assertEqual([entry.module for entry in report.left], ["model.embed_tokens"])
                self.assert_as_close(scheme, *map(SCENES["left padding"], (truth, theirs, ours)))


class Compiled(Judged):
    def check(self, family):
        (truth, theirs, ours), _ = three_of(small_model(family))
        torch._dynamo.reset()
        options = {"mode": "reduce-overhead"} if ON_GPU else {"backend": BACKEND}
        forward = torch.compile(ours.__call__, fullgraph=True, **options)
        mask = padded(slice(PADDING))
        logits = [in_steps(model, mask, static(model)) for model in (truth, theirs)]
        self.assert_as_close(family, *logits, in_steps(ours, mask, static(ours), forward))

    def test_a_model_with_experts_decodes_in_one_graph(self):
        self.check("qwen3_moe")

    @unittest.skipUnless(ON_GPU, "takes long on the simulator")
    def test_a_dense_one_too(self):
        self.check("llama")

    @unittest.skipUnless(ON_GPU, "takes long on the simulator")
    def test_and_one_with_a_window(self):
        self.check("mistral")


ODD_NORM = {"forward": lambda self, x: self.weight * x / x.abs().amax(-1, keepdim=True)}


def odd_attention(self, *inputs, attention_mask, **options):
    return super(type(self), self).forward(
        *inputs, attention_mask=attention_mask.clone(), **options
    )


def late_attention(self, hidden_states, attention_mask, **options):
    attention_interface = transformers.modeling_utils.ALL_ATTENTION_FUNCTIONS["sdpa"]
    if hidden_states.shape[1] > 4:
        attention_mask = attention_mask.tril(-1)
    return attention_interface(self, *[hidden_states[:, None]] * 3, attention_mask)


class Behaviour(Judged):
    def llama(self, **changes):
        return small_model("llama", **changes).to(DEVICE).bfloat16()

    def test_generate_samples_from_the_right_logits(self):
        (truth, theirs, ours), _ = three_of(small_model("llama"))
        given = {"input_ids": prompts(), "attention_mask": padded(slice(PADDING))}
        options = {"max_new_tokens": 3, "return_dict_in_generate": True, "output_logits": True}
        made = ours.generate(**given, **options, do_sample=True)
        mask = torch.nn.functional.pad(given["attention_mask"], (0, 3), value=1)
        whole = {"attention_mask": mask, "position_ids": (mask.cumsum(-1) - 1).clamp(min=0)}
        logits = [it(made.sequences, **whole).logits[:, -4:-1] for it in (truth, theirs)]
        self.assert_as_close("sampling", *logits, torch.stack(made.logits, 1))

    def test_takes_the_caller_s_own_mask_and_packed_sequences(self):
        models, _ = three_of(small_model("llama"))
        seen = torch.rand(2, 1, TOKENS, TOKENS, device=DEVICE) < 0.5
        seen |= torch.eye(TOKENS, dtype=torch.bool, device=DEVICE)
        positions = (torch.arange(TOKENS, device=DEVICE) % 4).expand(2, -1)

        def added(model):
            return (~seen * torch.finfo(model.dtype).min).to(model.dtype)

        logits = [it(prompts(), attention_mask=added(it)).logits for it in models]
        self.assert_as_close("own mask", *logits)
        self.assert_as_close("bool", *logits[:2], models[2](prompts(), attention_mask=seen).logits)
        logits = [it(prompts(), position_ids=positions, use_cache=False).logits for it in models]
        self.assert_as_close("packed", *logits)

    def test_the_window_is_the_mask_s_whoever_made_it(self):
        """Llama ignores this key, but the masks that are made for a static cache do not."""
        models, _ = three_of(small_model("llama", sliding_window=4))
        for name in ("left padding", "a static cache and padding"):
            self.assert_as_close(name, *map(SCENES[name], models))

    def test_an_image_s_encoder_stays_and_its_tokens_see_each_other(self):
        models, report = three_of(with_images())
        self.assertRegex(str(report), "vision_tower.*outside the text decoder")
        self.assertIn("attention", dict(report.replaced).values())
        ids, images = prompts(), torch.randn(2, 3, 8, 8, device=DEVICE)
        ids[:, 1:5] = 1
        given = {"input_ids": ids, "token_type_ids": (ids == 1).long()}
        logits = [it(**given, pixel_values=images.to(it.dtype)).logits for it in models]
        self.assert_as_close("image", *logits)

    def test_routes_each_token_to_its_own_experts(self):
        """One block on one input, so that all three see the same logits but for rounding."""
        for renormalises in (False, True):
            changes = {"num_experts_per_tok": 2, "norm_topk_prob": renormalises}
            models, report = three_of(small_model("qwen3_moe", **changes))
            self.assertIn(("model.layers.0.mlp.gate", "gemm and route"), report.replaced)
            x = torch.randn(1, 32, 128).bfloat16().to(DEVICE)
            ranked = models[0].model.layers[0].mlp.gate(x.float())[0].sort().values
            x = x[:, ranked[:, 2] - ranked[:, 1] > 0.1]
            self.assert_as_close(
                "route", *(it.model.layers[0].mlp(x.to(it.dtype)) for it in models)
            )

    def test_keeps_one_copy_of_each_weight(self):
        for family in ("llama", "qwen3_moe"):
            model = small_model(family).to(DEVICE).bfloat16()
            before, weights = size(model), [weakref.ref(it) for it in model.parameters()]
            report = accelerate(model)
            self.assertEqual(size(model), before)
            alive = {id(it()) for it in weights if it() is not None}
            self.assertEqual(alive, set(map(id, model.parameters())), report)

    def test_leaves_what_it_cannot_run_and_says_why(self):
        model = small_model("llama", hidden_act="mish")
        layer = model.model.layers[0]
        layer.input_layernorm.__class__ = type("OddNorm", (type(layer.input_layernorm),), ODD_NORM)
        layer.self_attn.__class__ = type(
            "Odd", (type(layer.self_attn),), {"forward": odd_attention}
        )
        models, report = three_of(model)
        self.assertRegex(str(report), r"layers\.\*\.mlp \(2\): .* activation is none of ours")
        self.assertRegex(str(report), "input_layernorm: it is neither an RMS nor a layer norm")
        self.assertRegex(str(report), "self_attn: .* changes its masks itself")
        self.assertEqual(models[2].config._attn_implementation, "eager")
        self.assert_as_close("odd", *map(SCENES["left padding"], models))

    def test_leaves_attention_that_changes_its_mask_only_for_long_inputs(self):
        model = self.llama()
        module = model.model.layers[0].self_attn
        module.__class__ = type("Late", (type(module),), {"forward": late_attention})
        self.assertRegex(str(accelerate(model)), "self_attn.*reads or changes its masks")

    def test_leaves_a_model_in_float32_whole(self):
        report = accelerate(small_model("llama").to(DEVICE))
        self.assertEqual((report.replaced, report.folder), ([], None))
        self.assertRegex(str(report), "the model: it is in torch.float32")

    def test_builds_once_and_a_failed_build_changes_nothing(self):
        first, model = accelerate(self.llama()), self.llama()
        with mock.patch("subprocess.Popen", side_effect=AssertionError("it builds again")):
            self.assertEqual(accelerate(self.llama()).folder, first.folder)
        before = model(prompts()).logits
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "sh").symlink_to("/bin/sh")
            for name in ("cat", "cksum", "mkdir", "mktemp", "rm", "sed", "stat", "tr", "uname"):
                Path(folder, name).symlink_to(shutil.which(name))
            bare = dict.fromkeys(("PATH", "ROCM_PATH", "CUDA_PATH", "TILESMITH_CACHE"), folder)
            with mock.patch.dict(os.environ, bare), self.refused("no compiler for .*(clang|nvcc)"):
                accelerate(model)
        self.assertTrue(torch.equal(model(prompts()).logits, before))

    def test_writes_the_same_set_out(self):
        report = accelerate(self.llama())
        with tempfile.TemporaryDirectory() as folder:
            report.write_set(folder, "--prefix", "llm")
            self.assertTrue(Path(folder, "CMakeLists.txt").exists())
            self.assertEqual(
                {it.stem for it in Path(folder).glob("*/*.hip")}, {*report.kernels.instances()}
            )
            self.assertEqual(Path(folder, "problems.txt").read_text(), report.problems)

    def refused(self, message):
        return self.assertRaisesRegex(tilesmith.TilesmithError, message)

    def test_refuses_what_would_go_wrong_unnoticed(self):
        model = self.llama()
        with self.refused("eval"):
            accelerate(model.train())
        with self.refused("move it to a GPU first"):
            tilesmith.accelerate(small_model("llama"))
        accelerate(model.eval())
        with self.refused("accelerated already"):
            accelerate(model)
        with self.refused("no state to save"):
            model.state_dict()
        with self.refused("cannot be copied"):
            copy.deepcopy(model)
        with self.refused("gate_proj.weight has been packed"):
            model.load_state_dict(self.llama().state_dict(), strict=False)
        with self.refused("accelerated in torch.bfloat16 .* must stay so"):
            model.half()
        self.assertIs(model.to(DEVICE, torch.bfloat16), model)
        with torch.autocast(DEVICE, torch.float16), self.refused("autocast only to that"):
            model(prompts())
        with self.refused("set_attn_implementation"):
            model(prompts(), output_attentions=True)
        embedded = torch.ones(1, 2, 128, dtype=torch.bfloat16, device=DEVICE, requires_grad=True)
        with torch.enable_grad(), self.refused("no backward pass"):
            model(inputs_embeds=embedded)
        mlp = model.model.layers[0].mlp
        self.assertRaisesRegex(AttributeError, "weight is packed", getattr, mlp.up_proj, "weight")
        mlp.up_proj = torch.nn.Sequential(mlp.up_proj)
        with self.refused("add adapters and hooks before"):
            model(prompts())

    def test_follows_a_weight_that_is_assigned_anew(self):
        models, _ = three_of(small_model("llama"))
        for model in models:
            weight = model.model.layers[0].self_attn.v_proj.weight
            weight.data = -weight
        self.assert_as_close("assigned", *map(SCENES["no mask"], models))

    def test_eager_attention_gives_its_weights(self):
        model = self.llama()
        accelerate(model)
        model.set_attn_implementation("eager")
        found = model(prompts(), output_attentions=True).attentions
        self.assertEqual([it.shape for it in found], [(2, 2, TOKENS, TOKENS)] * 2)
