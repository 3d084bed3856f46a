"""Runs a transformers model on our kernels."""

import dataclasses
import os
import sys
from typing import Any

from . import _tensors
from ._report import Report
from ._runtime import _set_cache, _values
from ._runtime._abi import TilesmithError
from ._set import KernelSet


def arch_of(device: Any, simulate: str | None) -> str:
    torch = _tensors.torch()
    if simulate is not None:
        if not isinstance(simulate, str) or not simulate.startswith("gfx") or device.type != "cpu":
            raise TilesmithError("simulate names an AMD architecture, for a model on the CPU")
        return simulate
    if device.type != "cuda":
        raise TilesmithError(
            f"the model is on {device}; move it to a GPU first, or give simulate='gfx942'"
        )
    card = torch.cuda.get_device_properties(device)
    return (
        card.gcnArchName.partition(":")[0] if torch.version.hip else f"sm_{card.major}{card.minor}"
    )


def keep_quantised(name: str | os.PathLike[str], **options: Any) -> Any:
    """The `config` with which `from_pretrained` loads a checkpoint's quantised tensors as they are.

    `options` are those of `AutoConfig.from_pretrained`, such as `revision`. A checkpoint in another
    format than GPTQ, AWQ, MXFP4 or compressed-tensors' W4A16 and fp8 gets its usual config.
    """
    import transformers

    from ._model import quantizer

    config = transformers.AutoConfig.from_pretrained(name, **options)
    quantizer.claim(config)
    return config


def accelerate(
    model: Any, *, max_tokens: int = 8192, simulate: str | None = None, verbose: bool = True
) -> Report:
    """Changes a transformers model in place, for inference. See docs/guides/transformers.md.

    The kernels are chosen for calls of up to `max_tokens` tokens, and serve larger ones too. They
    are built now, unless the cache has them. `simulate` names the architecture on whose simulator
    a model on the CPU is to run. With `verbose`, progress and the report go to standard error.
    """
    if not hasattr(model, "get_decoder"):
        raise TilesmithError(f"accelerate takes a transformers model, not a {type(model).__name__}")
    if model.training:
        raise TilesmithError("accelerate is for inference; call the model's eval() first")
    if any(isinstance(vars(module).get("kernels"), KernelSet) for module in model.modules()):
        raise TilesmithError("the model has been accelerated already")
    if not 1 <= _values.whole("max_tokens", max_tokens) <= 1 << 20:
        raise TilesmithError(f"max_tokens is {max_tokens}, not from 1 to 2^20")
    torch, device = _tensors.torch(), model.device
    arch = arch_of(device, simulate)
    from . import ops  # noqa: F401  (defined now, so that no call has to)
    from ._model.survey import Survey

    with torch.no_grad(), torch.cuda.device(-1 if simulate else device):
        survey = Survey(model, arch, max_tokens)
        report = Report(survey.replaced, survey.left, arch, survey.problems)
        if report.replaced:
            folder = _set_cache.built(report.problems, arch, verbose)
            kernels = KernelSet(folder, simulate=simulate or False)
            survey.apply(kernels)
            report = dataclasses.replace(report, folder=folder, kernels=kernels)
    if verbose:
        print(report, file=sys.stderr)
    return report
