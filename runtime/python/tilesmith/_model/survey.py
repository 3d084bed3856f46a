"""Decides for each module of a model whether it is replaced, and by what."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from transformers import PreTrainedModel

from .._report import Entry
from .._set import KernelSet
from . import attention, experts, kept, linear, mlp, norm, router, stored
from .parts import Left, Module, Replacement, Setting, check_own_forward, code_of, pin

_WITHOUT_FP8 = ("gfx90a", "gfx11")
_ALIGNMENT = 16  # which specialised instances need


class Survey:
    def __init__(self, model: Module, arch: str, max_tokens: int) -> None:
        self._model, self._names = model, {module: name for name, module in model.named_modules()}
        self._planned: list[tuple[Module, Replacement]] = []
        self._switches: list[Callable[[], None]] = []
        self.left: list[Entry] = []
        decoder = model.get_decoder()  # which in some families is the output projection
        self._decoder = decoder = decoder if hasattr(decoder, "config") else model.base_model
        code = "".join({code_of(module) for module in self._names})
        has_fp8 = not arch.startswith(_WITHOUT_FP8)
        self._setting = Setting(decoder.dtype, model.device, has_fp8, max_tokens, code)
        try:
            self._check_whole()
        except Left as reason:
            self._leave(model, reason)
            return
        self._plan_modules()
        self._plan_experts()
        self._plan_attention()
        self._note_the_rest()

    def _check_whole(self) -> None:
        if self._setting.dtype not in (torch.bfloat16, torch.float16):
            raise Left(f"it is in {self._setting.dtype}; load it in bfloat16 or float16")
        if {it.device for it in self._model.parameters()} != {self._setting.device}:
            raise Left("it is spread over several devices")
        if self._model.config.is_encoder_decoder:
            raise Left("it has an encoder")

    def _leave(self, module: Module, reason: object) -> None:
        cost = ", so each call expands its weights" * kept.is_one(module)
        self.left.append(Entry(self._names[module] or "the model", f"{reason}{cost}"))

    def _served(self) -> list[Module]:
        head = self._model.get_output_embeddings()
        return list(dict.fromkeys([*self._decoder.modules(), *([head] if head else [])]))

    def _replacement(self, module: Module) -> Replacement | None:
        if stored.is_linear(module):
            return linear.plan(self._names[module], module, self._setting)
        if norm.is_one(module):
            check_own_forward(module)
            return norm.plan(module, self._setting)
        try:
            return mlp.plan(module, self._setting) or linear.plan_joined(module, self._setting)
        except Left as reason:
            raise Left(f"the activation between its projections, since {reason}") from None

    def _plan_modules(self) -> None:
        covered: set[Module] = set()
        for module in self._served():
            try:
                if module not in covered and (found := self._replacement(module)):
                    self._planned.append((module, found))
                    covered.update(found.covers)
            except Left as reason:
                self._leave(module, reason)

    def _plan_experts(self) -> None:
        """All or none, since the config names one implementation."""
        modules = [it for it in self._decoder.modules() if experts.is_one(it)]
        try:
            self._planned += [(module, experts.plan(module, self._setting)) for module in modules]
        except Left as reason:
            for module in modules:
                self._leave(module, reason)
            return
        for module in modules:
            self._switches.append(functools.partial(experts.switch, module))
        for block in self._decoder.modules():
            if block._modules.get("experts") in modules and (found := router.of_block(block)):
                try:
                    self._planned.append((found, router.plan(found, self._setting)))
                except Left as reason:
                    self._leave(found, reason)

    @contextlib.contextmanager
    def _without_products(self) -> Iterator[None]:
        """Those of a quantised model may need kernels that this machine lacks."""

        def zeros(width: int | None) -> Callable[..., Any]:
            return lambda x, *_, **__: x.new_zeros(*x.shape[:-1], width or x.shape[-1])

        dtype = self._setting.dtype
        with contextlib.ExitStack() as stack:
            for module in self._decoder.modules():
                # One in 16 bits may be more than a product, as Llama 4's router is.
                is_wide = getattr(module._parameters.get("weight"), "dtype", None) == dtype
                is_linear = isinstance(module, torch.nn.Linear) and not is_wide
                if is_linear or experts.is_one(module):
                    stub = zeros(module.out_features if is_linear else None)
                    stack.enter_context(mock.patch.object(module, "forward", stub))
            yield

    def _plan_attention(self) -> None:
        try:
            joined = {module for module, it in self._planned if it.what == linear.JOINED}
            with self._without_products():
                self._planned += attention.plan(self._decoder, joined, self._setting)
            own = {"": attention.NAME}  # and not that of encoders in its config
            self._switches.append(lambda: self._decoder.set_attn_implementation(own))
        except Left as reason:
            named = [it for it in self._decoder.modules() if "Attention" in type(it).__name__]
            for module in attention.modules_of(self._decoder) or named:
                self._leave(module, f"its attention, since {reason}")

    def _note_the_rest(self) -> None:
        """Every other module that has weights of its own."""
        served, left = set(self._served()), {entry.module for entry in self.left}
        done = {part for module, it in self._planned for part in (module, *it.covers)}
        for module, name in self._names.items():
            has_weights = next(module.parameters(recurse=False), None) is not None
            if (has_weights or kept.is_one(module)) and module not in done and name not in left:
                kind = f"there is no kernel for {type(module).__name__}"
                kind = stored.FOREIGN if stored.is_foreign(module) else kind
                self._leave(module, kind if module in served else "it is outside the text decoder")

    @property
    def replaced(self) -> list[Entry]:
        return [Entry(self._names[module], it.what) for module, it in self._planned]

    @property
    def problems(self) -> str:
        lines = dict.fromkeys(line for _, it in self._planned for line in it.problems)
        return "".join(f"{line}\n" for line in lines)

    def apply(self, kernels: KernelSet) -> None:
        self._model.requires_grad_(False)
        for module, replacement in self._planned:
            for parameter in module.parameters(recurse=False):
                if parameter.data_ptr() % _ALIGNMENT:  # as in a mapped file
                    parameter.data = parameter.clone()
            replacement.apply(kernels)
        for switch in self._switches:
            switch()
        for module in self._names:
            if isinstance(module, PreTrainedModel):
                pin(module, self._setting)
