"""KernelSet's methods that prepare weights."""

from collections.abc import Mapping
from typing import Any

from ._running import Running
from ._runtime._abi import TilesmithError
from ._tensors import MX_TYPES, Tensor
from ._tensors._arguments import adapted, result
from ._weights import PackedWeights, _loading, _packing, _quantising
from ._weights._checkpoints import LoadOptions


class WeightMethods(Running):
    """Results lie on the device of their input. The set's GPU packs on the current stream."""

    def load_weights(
        self, tensors: Mapping[str, Tensor], format: str, **options: Any
    ) -> PackedWeights:
        """Packs one projection of a quantised checkpoint. LoadOptions lists the options.

        `tensors` has the checkpoint's names, with or without the module's in front, and each may
        be a stack of experts. The result carries its scales and bias into `flatmm` or `Experts`.
        The formats are "gptq", "gptq_v2", "awq", "compressed-tensors", "quark", "quark_int4",
        "quark_uint4", "modelopt", "fp8", "gpt-oss", "aiter" and "aiter_a16w4".
        """
        tensors, given = adapted(tensors, LoadOptions(**options))
        return result(_loading.load(self._context, tensors, format, given))

    def pack_weights(
        self,
        plain: Tensor,
        group_scales: Tensor | None = None,
        *,
        weights: str = "dtype",
        group: int = 0,
        gated: bool = False,
        dtype: Any = None,
        k: int | None = None,
        order: str | None = None,
    ) -> PackedWeights:
        """Packs [N, K] weights, or gated [2N, K], with or without a batch in front.

        "int4" and "mxfp4" weights are uint8, two to a byte, with `group_scales`; give `k` if it
        is odd. "fp8", "i8" and "mxfp8" are float8_e4m3fn or int8. MX scales are e8m0 or uint8.
        `dtype` names the activations' type where no tensor shows it: bfloat16 by default, or
        "mxfp4" or "mxfp8" for calls that quantise them. `order` is by default the one that the
        set's architecture reads fastest.
        """
        plain, group_scales = adapted(plain, group_scales)
        packed = _packing.pack(
            self._context,
            plain,
            group_scales,
            weights=weights,
            group=group,
            gated=gated,
            dtype=dtype,
            k=k,
            order=order,
        )
        return result(packed)

    def unpack_weights(self, packed: PackedWeights) -> tuple[Tensor, Tensor | None]:
        """The plain weights, and their group scales if they have any."""
        return result(_packing.unpack(self._context, adapted(packed)[0]))

    def quantise(
        self, matrix: Tensor, dtype: Any, block: tuple[int, int] | None = None, **options: Any
    ) -> tuple[Tensor, Tensor]:
        """int8 or float8 values, and a matrix with the scale of each block. 0 is a whole axis.

        With a `scale` in place of `block`, or an MX type, it is the operator, on the device.
        """
        if not options and dtype not in MX_TYPES:
            block = (0, 0) if block is None else block
            return result(_quantising.quantise(self._context, adapted(matrix)[0], dtype, block))
        if block is not None:
            raise TilesmithError("block is for the host, so it takes no MX type or other option")
        values, scales = self._run("quantise", (matrix,), {"dtype": dtype, **options})
        return values, scales

    def quantise_4bit(
        self, matrix: Tensor, weights: str = "int4", *, group: int = 0, dtype: Any = None
    ) -> tuple[Tensor, Tensor]:
        """Nibbles and group scales for `pack_weights`. `dtype` is by default the matrix's."""
        (matrix,) = adapted(matrix)
        return result(_quantising.quantise_4bit(self._context, matrix, weights, group, dtype))

    def quantise_mx(self, matrix: Tensor, dtype: Any) -> tuple[Tensor, Tensor]:
        """To "mxfp4" (uint8, two to a byte) or "mxfp8" (float8_e4m3fn), with uint8 scales."""
        return result(_quantising.quantise_mx(self._context, adapted(matrix)[0], dtype))

    def convert_fp8(self, values: Tensor, dtype: Any) -> tuple[Tensor, float]:
        """From OCP to FNUZ or back, and the factor to multiply the values' scales by."""
        return result(_quantising.convert_fp8(self._context, adapted(values)[0], dtype))
