"""Quantised checkpoints, before and after `accelerate`, against the model of their values."""

import copy
import importlib.util
import re
import tempfile
import unittest
import weakref

import checkpoints
import tilesmith
import torch
import transformers
from checkpoints import PROJECTIONS, awq, fp8, gptq, mxfp4, w4a16
from families import small_model, with_images
from machine import BACKEND, DEVICE, ON_GPU
from test_accelerate import (
    PADDING,
    SCENES,
    Judged,
    accelerate,
    in_steps,
    padded,
    prompts,
    round_to_fp8,
    save_compressed,
    size,
    static,
)

Auto = transformers.AutoModelForCausalLM
# No matrix is square, so none can be read the wrong way round.
DENSE = {"intermediate_size": 192, "num_attention_heads": 4}
SPARSE = {"moe_intermediate_size": 64, "num_attention_heads": 4}
OF_GPT_OSS = r"experts\.\w+_proj$"


def load(folder, dtype="bfloat16"):
    config = tilesmith.keep_quantised(folder)
    return Auto.from_pretrained(folder, config=config, dtype=dtype).to(DEVICE)


class Saving(Judged):
    def save(self, model, format, *arguments, **options):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        return checkpoints.save(model, format, folder, *arguments, **options)

    def three_of(self, model, format, quantised=PROJECTIONS, dtype="bfloat16"):
        """Ours is not accelerated yet, but its weights read as the checkpoint's values."""
        folder, plain = self.save(model, format, quantised)
        choices = {"attn_implementation": "eager", "experts_implementation": "eager"}
        truth, theirs = (
            Auto.from_pretrained(plain, dtype=it, **choices).to(DEVICE) for it in ("float32", dtype)
        )
        ours = load(folder, dtype)
        for name, expected in theirs.named_parameters():
            owner, _, leaf = name.rpartition(".")
            found = getattr(ours.get_submodule(owner), leaf)
            torch.testing.assert_close(found.clone(), expected.detach(), rtol=0, atol=0, msg=name)
        return truth, theirs, ours

    def check(self, models, *keys, left="Embedding"):
        """Each of `keys` is a pattern that some problem line has."""
        ours, scene = models[2], SCENES["left padding"]
        expected = [scene(it) for it in models[:2]]
        self.assert_as_close("expanding", *expected, scene(ours))
        before, held = size(ours), [weakref.ref(it) for it in ours.buffers()]
        report = accelerate(ours)
        for module, reason in report.left:
            self.assertRegex(reason, left, module)
        for pattern in keys:
            self.assertRegex(report.problems, pattern)
        self.assertLess(size(ours), 1.1 * before)
        self.assertLessEqual(
            {id(it()) for it in held if it() is not None}, {*map(id, ours.buffers())}
        )
        self.assert_as_close("packed", *expected, scene(ours))
        return report


class Formats(Saving):
    def dense(self, format, keys, family="llama", **options):
        models = self.three_of(small_model(family, **DENSE), format, **options)
        self.check(models, f"flatmm .*{keys} gated=silu")

    def sparse(self, format, keys, family="qwen3_moe", **sizes):
        self.check(self.three_of(small_model(family, **SPARSE | sizes), format), f"moe .*{keys}")

    def test_gptq(self):
        self.dense(gptq(), "int4 group=32 zeros=0 act_order=0")

    def test_gptq_with_zero_points_in_activation_order_and_a_quantised_head(self):
        format, names = gptq(symmetric=False, act_order=True), f"{PROJECTIONS}|lm_head"
        self.dense(format, "zeros=1 act_order=1", quantised=names)

    def test_gptq_v2_with_one_group_and_gate_and_up_in_one_matrix(self):
        self.dense(gptq("gptq_v2", group=-1, symmetric=False), "group=128 zeros=1 .*", "phi3")

    def test_awq_in_f16_with_biases_and_a_tied_head(self):
        self.dense(awq(64), "f16 weights=int4 group=64 zeros=1 .*", "qwen2", dtype="float16")

    def test_gptq_s_experts(self):
        self.sparse(gptq(symmetric=False, act_order=True), "zeros=1 act_order=1")

    def test_gptq_s_experts_with_one_group_and_a_quantised_router(self):
        names = rf"{PROJECTIONS}|\.gate\.weight"
        model = small_model("qwen3_moe", **SPARSE, num_experts=8, num_experts_per_tok=8)
        models = self.three_of(model, gptq(group=-1), names)
        self.check(models, "moe .*int4 group=128 zeros=0", "route ")

    def test_awq_s_experts_under_mixtral_s_names(self):
        self.sparse(awq(), "int4 group=32 zeros=1", "mixtral", intermediate_size=64)

    def test_compressed_tensors_experts(self):
        self.sparse(w4a16(), "int4 group=32 zeros=0 act_order=0")
        self.sparse(w4a16(symmetric=False, act_order=True), "zeros=1 act_order=1")

    def test_compressed_tensors_experts_in_fp8(self):
        for strategy, scale in (("channel", "row"), ("tensor", "row"), ("block", "block")):
            with self.subTest(strategy):
                sizes = {"moe_intermediate_size": 256, "head_dim": 128}
                self.sparse(fp8(strategy), f"weights=fp8 scale={scale}", **sizes)

    def test_compressed_tensors_with_fp8_activations(self):
        """The yardstick rounds its activations too. Each row is one block."""
        format = fp8("channel", {"type": "float", "num_bits": 8, "dynamic": True})
        models = self.three_of(small_model("qwen3_moe"), format)
        for name, module in models[1].named_modules():
            if name.endswith(("_proj", ".experts")):
                module.register_forward_pre_hook(lambda _, x: (round_to_fp8(x[0]), *x[1:]))
        self.check(models, "moe .*dtype=fp8 x_type=bf16 scale=row")

    def test_gpt_oss_s_experts(self):
        models = self.three_of(small_model("gpt_oss", intermediate_size=96), mxfp4(), OF_GPT_OSS)
        self.check(models, "moe .*weights=mxfp4 .*bias=1", left="Embedding|Router")


class Behaviour(Saving):
    def test_decodes_in_one_graph(self):
        model = small_model("qwen3_moe", **SPARSE)
        truth, theirs, ours = self.three_of(model, gptq(symmetric=False, act_order=True))
        self.assertFalse(ours.hf_quantizer.is_compileable)
        accelerate(ours)
        self.assertTrue(ours.hf_quantizer.is_compileable, "or generate would not compile it")
        torch._dynamo.reset()
        options = {"mode": "reduce-overhead"} if ON_GPU else {"backend": BACKEND}
        forward, mask = (
            torch.compile(ours.__call__, fullgraph=True, **options),
            padded(slice(PADDING)),
        )
        logits = [in_steps(it, mask, static(it)) for it in (truth, theirs)]
        self.assert_as_close("graph", *logits, in_steps(ours, mask, static(ours), forward))

    def test_what_no_kernel_takes_is_left_and_computes_right(self):
        left = "Embedding|Router|8 bits, so each call expands its weights"
        models = self.three_of(small_model("qwen3_moe", **SPARSE), gptq(bits=8, symmetric=False))
        report = self.check(models, left=left)
        self.assertIn("model.layers.0.mlp.experts", dict(report.left))

    def test_leaves_orders_of_k_that_one_product_cannot_have(self):
        def change(tensors):
            for name, it in tensors.items():
                if "up_proj.g_idx" in name:
                    tensors[name] = it.flip(0)
                elif "o_proj.g_idx" in name:
                    it[0] = 1 - it[0].sign()

        for family, part in (("llama", "mlp"), ("qwen3_moe", "experts")):
            folder, _ = self.save(small_model(family), gptq(act_order=True), change=change)
            report = str(accelerate(load(folder)))
            self.assertRegex(report, rf"{part} \(2\): .*different orders of K")
            self.assertRegex(report, r"o_proj \(2\): its g_idx gives groups of unequal sizes")

    def test_leaves_another_library_s_modules(self):
        model = small_model("llama").to(DEVICE).bfloat16()
        model.lm_head.register_buffer("qweight", torch.zeros(16, 128, dtype=torch.int32))
        self.assertRegex(str(accelerate(model)), "lm_head: another library .*keep_quantised")


class Loading(Saving):
    """These build no kernel."""

    def test_experts_have_the_checkpoint_s_values(self):
        odd = {"symmetric": False, "act_order": True}
        for format in (
            gptq(**odd),
            gptq("gptq_v2", bits=8, **odd),
            awq(),
            w4a16(**odd),
            fp8("channel"),
        ):
            self.three_of(small_model("mixtral", intermediate_size=64), format)

    def test_takes_a_config_as_a_person_may_write_it(self):
        self.three_of(small_model("llama"), ({"quant_method": "AWQ", "group_size": "32"}, awq()[1]))

    def test_reads_mxfp4_as_transformers_itself_does(self):
        folder, _ = self.save(small_model("gpt_oss", intermediate_size=96), mxfp4(), OF_GPT_OSS)
        expanding = transformers.Mxfp4Config(dequantize=True)
        theirs = Auto.from_pretrained(folder, quantization_config=expanding, dtype="bfloat16")
        found = (it.model.layers[1].mlp.experts.gate_up_proj.cpu() for it in (load(folder), theirs))
        self.assertTrue(torch.equal(*found))

    def test_finds_the_modules_of_a_model_with_an_encoder(self):
        """transformers renames all of this checkpoint's tensors."""
        folder, plain = self.save(with_images(), awq(), f"language_model.*{PROJECTIONS}")
        theirs = Auto.from_pretrained(plain, dtype="bfloat16").to(DEVICE)
        self.assertTrue(torch.equal(load(folder)(prompts()).logits, theirs(prompts()).logits))

    @unittest.skipUnless(importlib.util.find_spec("compressed_tensors"), "needs compressed-tensors")
    def test_reads_what_compressed_tensors_itself_writes(self):
        for scheme in ("W4A16", "W4A16_ASYM", "FP8_DYNAMIC"):
            with self.subTest(scheme), tempfile.TemporaryDirectory() as folder:
                save_compressed(small_model("llama").bfloat16(), scheme, folder)
                theirs, ours = Auto.from_pretrained(folder).to(DEVICE), load(folder)
                theirs(prompts())
                self.assertEqual(ours.quantization_method, "tilesmith")
                found = (
                    it.model.layers[1].self_attn.k_proj.weight.clone() for it in (ours, theirs)
                )
                torch.testing.assert_close(*found, rtol=0, atol=0)

    def test_follows_a_change_of_type_and_can_be_copied(self):
        *_, ours = self.three_of(small_model("llama"), awq())
        changed = copy.deepcopy(ours).to(torch.float16)
        self.assertEqual(changed(prompts()).logits.dtype, torch.float16)

    def test_refuses_a_change_that_would_be_lost(self):
        *_, ours = self.three_of(small_model("llama"), awq())
        projection = ours.model.layers[0].mlp.down_proj
        with self.assertRaisesRegex(tilesmith.TilesmithError, "cannot be changed"):
            projection.weight.data += 1  # as an adapter is merged
        with self.assertRaisesRegex(tilesmith.TilesmithError, "cannot be changed"):
            projection.weight.zero_()

    def test_other_checkpoints_and_other_callers_load_as_ever(self):
        folder, plain = self.save(small_model("llama"), awq())
        self.assertEqual(
            tilesmith.keep_quantised(plain), transformers.AutoConfig.from_pretrained(plain)
        )
        load(folder)
        if not importlib.util.find_spec("gptqmodel"):
            self.assertRaisesRegex(ImportError, "gptqmodel", Auto.from_pretrained, folder)
        stated, write = w4a16()
        for more in ("transform_config", "kv_cache_scheme"):
            folder, _ = self.save(small_model("llama"), (stated | {more: {"a": 1}}, write))
            found = tilesmith.keep_quantised(folder).quantization_config
            self.assertEqual(found["quant_method"], "compressed-tensors")

    def test_refuses_a_checkpoint_that_it_would_misread(self):
        def without(pattern):
            return lambda it: [it.pop(name) for name in list(it) if re.search(pattern, name)]

        def having(name, *shape):
            return lambda it: it.update({f"model.layers.0.{name}": torch.ones(shape)})

        def moved(tensors):
            for name in [it for it in tensors if "o_proj" in it]:
                tensors[name.replace("o_proj", "dense")] = tensors.pop(name)

        def in_halves(tensors):
            for name in [it for it in tensors if "o_proj.q" in it]:
                tensors[name] = tensors[name].contiguous().view(torch.int16)

        stated, write = awq()
        cases = {
            "of 3 bits": (awq(), having("self_attn.o_proj.qweight", 128, 12)),
            "is torch.int16, not torch.int32": (gptq(), in_halves),
            "is in GEMV, not gemm": ((stated | {"version": "GEMV"}, write), None),
            "is in marlin, not gptq or gptq_v2": (gptq("marlin"), None),
            r"qweight has shape \(128, 16\), not \(16, 128\)": ((gptq()[0], write), None),
            "the config says gpt-oss, but": ((mxfp4()[0], write), None),
            "o_proj lacks qzeros of awq": (awq(), without("o_proj.qzeros")),
            "mlp.act lacks qweight": (awq(), having("mlp.act.scales", 128)),
            "has input_scale, which is no part": (awq(), having("self_attn.q_proj.input_scale")),
            "only some experts or sides": (awq(), without(r"experts\.2\.")),
            "differ in their format": (awq(), having("mlp.experts.3.up_proj.scales", 2, 128)),
            "nothing gives .*o_proj.weight, and .*dense has no place": (awq(), moved),
        }
        for message, (format, change) in cases.items():
            folder, _ = self.save(small_model("qwen3_moe"), format, change=change)
            with self.subTest(message), self.assertRaisesRegex(tilesmith.TilesmithError, message):
                load(folder)

    def test_passes_over_layers_that_the_model_does_not_have(self):
        folder, _ = self.save(small_model("llama"), awq())
        config = tilesmith.keep_quantised(folder, num_hidden_layers=1)
        self.assertEqual(len(Auto.from_pretrained(folder, config=config).model.layers), 1)
