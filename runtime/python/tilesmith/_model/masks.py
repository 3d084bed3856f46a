"""Masks, by way of transformers' AttentionMaskInterface. A mask is one of these:

- None: causal, and every key counts.
- int32 [1, 1 + window, 1, batch]: causal, and each sequence has so many keys.
- int32 [1, 1 + window, 2, batch]: likewise, after as many keys of padding as the second row says.
- [batch, 1, queries, keys] in the model's type, which is added to the scores: any other.

transformers knows a finished mask by its four axes. A sliding window is one's size, since the host
needs it without waiting for the device.
"""

from typing import Any

import torch
from transformers import masking_utils

from .._tensors import Tensor

_WINDOW = masking_utils.sliding_window_causal_mask_function(1)


def has_lengths(mask: Tensor, batch: int) -> bool:
    one, _, rows, sequences = mask.shape
    return bool(mask.dtype == torch.int32 and one == 1 and rows <= 2 and sequences == batch)


def _parts(function: Any) -> Any:
    return function.__closure__[0].cell_contents


def window_of(function: Any) -> int | None:
    """0 for a plain causal mask, and None for one that is neither that nor a sliding window."""
    if function is masking_utils.causal_mask_function:
        return 0
    if torch.compiler.is_compiling() or getattr(function, "__code__", None) is not _WINDOW.__code__:
        return None
    overlay, *rest = _parts(function)
    is_window = getattr(overlay, "__code__", None) is _parts(_WINDOW)[0].__code__
    return _parts(overlay) if is_window and rest == [masking_utils.causal_mask_function] else None


def _can_read(tensor: Tensor) -> bool:
    if torch.compiler.is_compiling():
        return False
    return not tensor.is_cuda or not torch.cuda.is_current_stream_capturing()


def _left_padding(seen: Tensor, end: Any, keys: int, offset: int) -> tuple[bool, Tensor | None]:
    """Whether the hidden keys come first in each sequence, and their counts if there are any."""
    seen = masking_utils.prepare_padding_mask(seen, keys, offset)[:, offset : offset + keys]
    places = torch.arange(keys, device=seen.device)
    hidden = ~seen & (places < end)
    if not hidden.any():
        return True, None
    counts = hidden.sum(-1, dtype=torch.int32)
    return torch.equal(hidden, places < counts[:, None]), counts


def make(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: Any = 0,
    kv_offset: int = 0,
    mask_function: Any = masking_utils.causal_mask_function,
    attention_mask: Tensor | None = None,
    **options: Any,
) -> Tensor | None:
    end = q_offset + (q_length - kv_offset)  # a static cache counts on the device
    is_known = not isinstance(end, torch.Tensor)
    window = window_of(mask_function)
    is_regular = window is not None and not (is_known and end > kv_length)
    padding = None
    if is_regular and attention_mask is not None:
        is_regular = _can_read(attention_mask)
        if is_regular:
            is_regular, padding = _left_padding(attention_mask, end, kv_length, kv_offset)
    if not is_regular:
        options |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
        sizes = batch_size, q_length, kv_length, q_offset, kv_offset
        seen = masking_utils.sdpa_mask(*sizes, mask_function, attention_mask, **options)
        return seen.new_full(seen.shape, -torch.inf, dtype=options["dtype"]).masked_fill_(seen, 0)
    window = window if window and window < kv_length else 0
    if padding is not None:
        lengths = torch.stack([end - padding, padding]).int()
    elif is_known and end == kv_length and not window:
        return None
    else:
        lengths = torch.zeros(1, batch_size, dtype=torch.int32, device=options["device"]).add_(end)
    return lengths.repeat(1, 1 + window, 1, 1) if window else lengths[None, None]
