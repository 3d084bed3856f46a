"""Finds the parameter that each quantised matrix of a checkpoint stands for.

The tensors' names and shapes decide, since each library has its own way to list exceptions.
"""

import collections
import re
from typing import TypeAlias

import torch
from transformers import conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key
from transformers.pytorch_utils import Conv1D

from .._runtime._abi import TilesmithError
from .._tensors import Tensor
from .._tensors._scales import MX_GROUP, blocks
from . import experts, kept
from .kept import FP8, Kept
from .parts import Module

Matrix: TypeAlias = dict[str, Tensor]  # its tensors, without their data
Sides: TypeAlias = dict[str, dict[int | None, Matrix]]  # each by its expert, or by None

# What checkpoints call an expert's projections.
PROJECTIONS = {"gate_proj": "gate_proj", "up_proj": "up_proj", "down_proj": "down_proj"}
PROJECTIONS |= {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}
_OF_EXPERT = re.compile(rf"(.*\.experts)\.(\d+)\.({'|'.join(PROJECTIONS)})")
# The tensors that a matrix must have. The first has the weights, and the second their scales.
_NEEDED = {
    **{format: ["qweight", "scales", "qzeros"] for format in ("gptq", "gptq_v2", "awq")},
    "compressed-tensors": ["weight_packed", "weight_scale", "weight_shape"],
    FP8: ["weight", "weight_scale"],
    "gpt-oss": ["blocks", "scales"],
}
_TYPES = dict.fromkeys(("qweight", "qzeros", "weight_packed", "weight_zero_point"), torch.int32)
_TYPES |= {"weight": torch.float8_e4m3fn}
_MX_TYPES = dict.fromkeys(("blocks", "scales"), torch.uint8)


def _matrices(headers: dict[str, Tensor], format: str) -> dict[str, Matrix]:
    """By their modules' names. A bias loads as any other tensor."""
    found: dict[str, Matrix] = collections.defaultdict(dict)
    for key, tensor in headers.items():
        module, _, name = key.rpartition("_" if format == "gpt-oss" else ".")
        if name != "bias":
            found[module][name] = tensor
    signs = {*_NEEDED[format]} - {"weight"}
    return {module: it for module, it in found.items() if signs & it.keys()}


def _sizes(given: Matrix, format: str, n: int, k: int, stated_group: int) -> tuple[int, int]:
    """The bits and the group, in which layers may differ."""
    weight, scale = (given[name] for name in _NEEDED[format][:2])
    if format in ("gpt-oss", FP8):
        return (8, k) if format == FP8 else (4, MX_GROUP)
    groups = (*scale.shape, 1, 1)[format == "compressed-tensors"] or 1
    is_stated = stated_group > 0 and blocks(k, stated_group) == groups
    bits = round(32 * weight.numel() / (n * k))
    return bits, stated_group if is_stated else blocks(k, groups)


def _check(label: str, given: Matrix, found: Kept, stack: tuple[int, ...]) -> None:
    layout, types = found.layout(), _MX_TYPES if found.format == "gpt-oss" else _TYPES
    if found.bits not in ((4,) if found.format == "awq" else (2, 4, 8)):
        raise TilesmithError(f"{label} has weights of {found.bits} bits, which cannot be loaded")
    for name, tensor in given.items():
        shapes = [stack + it for it in layout.get(name, ())]
        if not shapes:
            raise TilesmithError(f"{label} has {name}, which is no part of {found.format}")
        if tensor.dtype != types.get(name, tensor.dtype):
            raise TilesmithError(f"{label}'s {name} is {tensor.dtype}, not {types[name]}")
        if tensor.shape not in shapes:
            wanted = " or ".join(map(str, shapes))
            raise TilesmithError(f"{label}'s {name} has shape {tuple(tensor.shape)}, not {wanted}")


def _check_experts(label: str, module: Module, sides: Sides, count: int) -> None:
    """Of a checkpoint that has a matrix for each."""
    wanted = ("gate_proj_", "up_proj_") if label.endswith("gate_up_proj") else sides
    if any(sides.get(side, {}).keys() != {*range(count)} for side in wanted):
        raise TilesmithError(f"of {label}, only some experts or sides are quantised")
    if module.has_bias or not module.is_concatenated:
        raise TilesmithError(f"{label} has a bias or alternating rows, but its experts lie apart")


class Placing:
    def __init__(self, model: Module, headers: dict[str, Tensor], format: str, group: int) -> None:
        self._model, self._format, self._group = model, format, group
        self._parameters = dict(model.named_parameters(remove_duplicate=False))
        transforms = conversion_mapping.get_model_conversion_mapping(model)
        self._renamings = [it for it in transforms if isinstance(it, WeightRenaming)]
        self._converters = [it for it in transforms if isinstance(it, WeightConverter)]
        self._found: dict[str, Sides] = {}  # by parameter
        matrices = _matrices(headers, format)
        if not matrices:
            raise TilesmithError(
                f"the config says {format}, but the checkpoint has no such tensors"
            )
        strays = [label for label, given in matrices.items() if not self._place(label, given)]
        # Others belong to parts that the model does not have, such as a draft's layers.
        if strays and (lacking := self._lacking(headers)):
            raise TilesmithError(f"nothing gives {lacking[0]}, and {strays[0]} has no place")

    def _renamed(self, key: str, converts: bool) -> tuple[str, str | None]:
        """The model's name for a tensor, and what of transformers would rearrange it."""
        converters, prefix = self._converters * converts, self._model.base_model_prefix
        name, source = rename_source_key(key, self._renamings, converters, prefix, self._parameters)
        return name, source

    def _place(self, label: str, given: Matrix) -> bool:
        if missing := {*_NEEDED[self._format]} - given.keys():
            raise TilesmithError(f"{label} lacks {', '.join(sorted(missing))} of {self._format}")
        key, side, expert = label if self._format == "gpt-oss" else f"{label}.weight", "", None
        if of_expert := _OF_EXPERT.fullmatch(label):
            expert, side = int(of_expert[2]), PROJECTIONS[of_expert[3]]
            owner = self._renamed(f"{of_expert[1]}.down_proj", False)[0]
            owner = owner.removesuffix("down_proj")
            name = owner + side if owner + side in self._parameters else f"{owner}gate_up_proj"
            if name in self._parameters:
                self._found.setdefault(name, {}).setdefault(f"{side}_", {})[expert] = given
                return True
        name, converter = self._renamed(key, True)
        if name not in self._parameters:
            return False
        if converter:
            raise TilesmithError(f"transformers rearranges {label}, so it cannot stay quantised")
        side = f"{name.rpartition('.')[2]}_" if self._format == "gpt-oss" else ""
        self._found[name] = {side: {None: given}}
        return True

    def _lacking(self, headers: dict[str, Tensor]) -> list[str]:
        given = {self._renamed(key, True)[0] for key in headers} | {*self._found}
        body = set(self._model.base_model.parameters())
        named = self._model.named_parameters()
        return [name for name, it in named if it in body and it.dim() > 1 and name not in given]

    def _describe(self, name: str, module: Module) -> tuple[Kept, dict[str, Tensor]]:
        parameter, sides = self._parameters[name], dict(sorted(self._found[name].items()))
        tied = self._model.all_tied_weights_keys
        if name in (*tied, *tied.values()):
            raise TilesmithError(f"{name} is quantised, but the config ties it to another weight")
        is_stack = experts.is_one(module)
        is_transposed = module.is_transposed if is_stack else isinstance(module, Conv1D)
        if parameter.dim() != 2 + is_stack:
            raise TilesmithError(f"{name} is quantised, but is no projection")
        *stack, n, k = (parameter.mT if is_transposed else parameter).shape
        matrices = [given for each in sides.values() for given in each.values()]
        first, is_apart = matrices[0], not any(None in each for each in sides.values())
        if is_apart:
            _check_experts(name, module, sides, len(parameter))
        n //= len(sides)
        sizes = n, k, *_sizes(first, self._format, n, k, self._group)
        found = Kept(self._format, *sizes, tuple(first), tuple(sides), is_stack, is_transposed)
        _check(name, first, found, () if is_apart else tuple(stack))
        if len({frozenset((key, it.shape) for key, it in given.items()) for given in matrices}) > 1:
            raise TilesmithError(f"the experts or sides of {name} differ in their format")
        front = stack if is_apart else []
        named = ((side + key, it) for side in sides for key, it in first.items())
        return found, {key: it.new_empty((*front, *it.shape)) for key, it in named}

    def apply(self) -> None:
        """Gives each module empty tensors under the checkpoint's names."""
        owners = collections.defaultdict(list)
        for name in self._found:
            owners[self._model.get_submodule(name.rpartition(".")[0])].append(name)
        for module, names in owners.items():
            described = {name.rpartition(".")[2]: self._describe(name, module) for name in names}
            tensors = {key: it for _, own in described.values() for key, it in own.items()}
            kept.prepare(module, {name: it for name, (it, _) in described.items()}, tensors)
