"""Rotary positions, which transformers applies by a function beside each attention class."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch

from .._tensors import Tensor
from . import gates
from .parts import Module, Replacement, Setting, code_of

_NAME = "apply_rotary_pos_emb"
_CALL = f"= {_NAME}(query_states, key_states, cos, sin)"


def _table(q: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """With a row for each token. Most families repeat each angle, once for each half of a head."""
    batch, _, tokens, dim = q.shape
    table = torch.cat([cos[..., : dim // 2], sin[..., : dim // 2]], -1)
    return table.expand(batch, tokens, dim).reshape(batch * tokens, dim)


def _as_tokens(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(0, 1)


def _rotate(kernels: Any, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    keys, (batch, _, tokens, dim) = _as_tokens(k), q.shape
    k_out = keys.new_empty(keys.shape)
    q_out = kernels.rope(_as_tokens(q), keys, cos_sin=_table(q, cos, sin), k_out=k_out)
    q, k = (it.view(batch, tokens, it.shape[1], dim).transpose(1, 2) for it in (q_out, k_out))
    return q, k


def _rebound(function: Any, rotate: Callable[..., Any]) -> Any:
    """A copy that calls `rotate`, inside copies of its decorators. Others keep the original."""
    inner = getattr(function, "__wrapped__", None)
    names, cells = function.__globals__, function.__closure__
    if inner is None:
        names = names | {_NAME: rotate}
    else:
        ours = types.CellType(_rebound(inner, rotate))
        cells = tuple(ours if cell.cell_contents is inner else cell for cell in cells)
    copy = types.FunctionType(function.__code__, names, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _is_ours(theirs: Callable[..., Any], dim: int, cos: Tensor, sin: Tensor) -> bool:
    q, cos, sin = gates.sample(2, dim, 0)[None, None], cos.float().cpu(), sin.float().cpu()
    try:
        found = theirs(q.clone(), q.clone(), cos, sin)
        (a, b), (cos, sin) = q.chunk(2, -1), _table(q, cos, sin).chunk(2, -1)
    except (RuntimeError, TypeError, ValueError):
        return False
    expected = torch.cat([a * cos - b * sin, b * cos + a * sin], -1)
    return all(gates.agree(it, expected) for it in found)


def plan(
    module: Module, heads: tuple[int, int, int], angles: Any, setting: Setting
) -> Replacement | None:
    """For a module whose projections are joined. `angles` are what it got for two tokens."""
    forward, (q_heads, kv_heads, dim) = type(module).forward, heads
    theirs = inspect.unwrap(forward).__globals__.get(_NAME)
    if _CALL not in code_of(module) or not isinstance(angles, tuple) or len(angles) != 2:
        return None
    if dim % 2 or angles[0].dtype not in (setting.dtype, torch.float32):
        return None
    if not _is_ours(theirs, dim, *angles):
        return None

    def apply(kernels: Any) -> None:
        module.eager_forward = _rebound(forward, functools.partial(_rotate, kernels))

    line = f"rope tokens={{}} heads={q_heads} kv_heads={kv_heads} dim={dim} dtype={setting.type}"
    return Replacement("rope", setting.at_each_count(f"{line} cache=none positions=none"), apply)
