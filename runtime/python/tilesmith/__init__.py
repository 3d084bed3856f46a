"""Runs the kernels of a generated Tilesmith set on PyTorch tensors or NumPy arrays.

kernels = tilesmith.KernelSet("set")
y = kernels.gemm(x, weight.T, epilogue="bias+gelu", d=[bias])
y = kernels.flatmm(x, kernels.pack_weights(weight))
y = kernels.attention(q, k, v, mask="causal")
"""

from ._accelerate import accelerate, keep_quantised
from ._attention import AttentionCall, AttentionOptions
from ._call import Call, GeneralInstanceWarning, Selection
from ._flatmm import FlatmmCall, FlatmmOptions
from ._gemm import GemmCall, GemmOptions, ProductCall
from ._moe import Experts, MoeCall, MoeOptions, SortedTokens
from ._report import Report
from ._runtime._abi import Status, TilesmithError
from ._set import KernelSet
from ._single_pass import SinglePassCall
from ._weights import ActivationTypeWarning, PackedWeights
from ._weights._checkpoints import LoadOptions

__all__ = [
    "ActivationTypeWarning",
    "AttentionCall",
    "AttentionOptions",
    "Call",
    "Experts",
    "FlatmmCall",
    "FlatmmOptions",
    "GemmCall",
    "GemmOptions",
    "GeneralInstanceWarning",
    "KernelSet",
    "LoadOptions",
    "MoeCall",
    "MoeOptions",
    "PackedWeights",
    "ProductCall",
    "Report",
    "Selection",
    "SinglePassCall",
    "SortedTokens",
    "Status",
    "TilesmithError",
    "accelerate",
    "keep_quantised",
]
