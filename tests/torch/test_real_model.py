"""A small real model, which it downloads, must choose PyTorch's next tokens."""

import unittest
import warnings

import tilesmith
import torch
import transformers
from machine import DEVICE, SIMULATE

MODEL, NEW_TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 2


class RealModel(unittest.TestCase):
    def test_generates_the_same_tokens(self):
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="bfloat16").to(
            DEVICE
        )
        prompt = tokenizer("The capital of France is", return_tensors="pt").to(DEVICE)
        options = {"max_new_tokens": NEW_TOKENS, "do_sample": False}
        theirs = model.generate(**prompt, **options)
        report = tilesmith.accelerate(model, max_tokens=16, simulate=SIMULATE or None)
        self.assertEqual([entry.module for entry in report.left], ["model.embed_tokens"])
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("error", tilesmith.GeneralInstanceWarning)
        ours = model.generate(**prompt, **options)
        self.assertTrue(torch.equal(ours, theirs), tokenizer.batch_decode([*ours, *theirs]))
        self.assertIn("Paris", tokenizer.decode(ours[0]))
