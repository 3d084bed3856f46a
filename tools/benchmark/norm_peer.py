"""PyTorch's own fused kernels for norm. It has none that adds the residual."""

from .inputs import Tensor, torch


def peer(
    *,
    x: Tensor,
    weight: Tensor,
    y: Tensor,
    kind: str,
    epsilon: float,
    weight_offset: float,
    residual: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    functional = torch().nn.functional
    h = x if residual is None else residual.add_(x)
    gain = weight + weight_offset if weight_offset else weight
    if kind == "layer":
        return functional.layer_norm(h, weight.shape, gain, bias, epsilon).to(y.dtype)
    normed = functional.rms_norm(h, weight.shape, gain, epsilon)
    return (normed if bias is None else normed.add_(bias)).to(y.dtype)
