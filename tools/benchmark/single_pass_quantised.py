"""The quantised result of a single-pass operator: its tensors, PyTorch's steps, and its error."""

import math
from typing import Any

from .inputs import E2M1, E8M0_BIAS, Tensor, native_fp8, torch
from .problems import SCALE_BLOCK

MX_BLOCK = 32
STATIC_SCALE = 2**-4
# Each type's name in PyTorch, and how far right values may lie from their inputs, in norm.
TYPES = {
    "e4m3": ("float8_e4m3fn", 2**-4),
    "e4m3fnuz": ("float8_e4m3fnuz", 2**-4),
    "e5m2": ("float8_e5m2", 2**-3),
    "e5m2fnuz": ("float8_e5m2fnuz", 2**-3),
    "fp8": ("", 2**-4),
    "i8": ("int8", 2**-4),
    "mxfp4": ("uint8", 2**-2),
    "mxfp8": ("float8_e4m3fn", 2**-4),
}


class Quantiser:
    def __init__(self, name: str, scale: str, scale_type: str, is_given: bool) -> None:
        theirs, self.tolerance = TYPES[name]
        self.name, self.scale, self.is_given = name, scale, is_given
        self.dtype = getattr(torch(), theirs) if theirs else native_fp8()
        self.is_mx = name.startswith("mx")
        self.e8m0 = self.is_mx or scale_type == "e8m0"
        self.width = MX_BLOCK if self.is_mx else SCALE_BLOCK if scale == "block" else 0
        whole = {"i8": 127, "mxfp4": E2M1[-1]}
        self.largest = whole.get(name) or torch().finfo(self.dtype).max
        self.levels = torch().tensor(E2M1, device="cuda")
        self.static = torch().full((1,), STATIC_SCALE, device="cuda")

    def options(self, type_key: str) -> dict[str, Any]:
        """What the call's tensors do not say."""
        named = {type_key: self.name} if self.is_mx else {}
        return named | ({"scale_type": "e8m0"} if self.e8m0 else {})

    def _groups(self, x: Tensor) -> Tensor:
        if not self.width:
            return x
        short = -x.shape[-1] % self.width
        padded = torch().nn.functional.pad(x, (0, short)) if short else x
        return padded.unflatten(-1, (-1, self.width))

    def _beside_groups(self, scales: Tensor) -> Tensor:
        values = (scales.float() - E8M0_BIAS).exp2() if self.e8m0 else scales
        return values[..., None] if self.width or self.scale == "row" else values

    def _scales(self, groups: Tensor) -> Tensor:
        if self.is_given:
            return self.static
        magnitudes = groups.abs()
        largest = magnitudes.amax().view(1) if self.scale == "tensor" else magnitudes.amax(-1)
        scales = (largest.float() / self.largest).clamp_min(2**-126)
        return (scales.log2().ceil() + E8M0_BIAS).to(torch().uint8) if self.e8m0 else scales

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        groups = self._groups(x)
        scales = self._scales(groups)
        scaled = (groups / self._beside_groups(scales)).clamp(-self.largest, self.largest)
        scaled = scaled.flatten(-2)[..., : x.shape[-1]] if self.width else scaled
        if self.name == "mxfp4":
            codes = torch().bucketize(scaled.abs(), (self.levels[1:] + self.levels[:-1]) / 2)
            nibbles = (codes + 8 * (scaled < 0)).to(self.dtype)
            return nibbles[..., 0::2] | nibbles[..., 1::2] << 4, scales
        return (scaled.round() if self.name == "i8" else scaled).to(self.dtype).contiguous(), scales

    def restored(self, values: Tensor, scales: Tensor) -> Tensor:
        if self.name == "mxfp4":
            nibbles = torch().stack((values & 15, values >> 4), -1).flatten(-2).long()
            values = self.levels[nibbles & 7] * (1 - 2 * (nibbles >> 3))
        groups = self._groups(values.float()) * self._beside_groups(scales)
        return groups.flatten(-2)[..., : values.shape[-1]] if self.width else groups

    def saturated(self, expected: Tensor) -> Tensor:
        """What saturation leaves of the exact result."""
        most = self.largest * STATIC_SCALE if self.is_given else math.inf
        return expected.clamp(-most, most)
