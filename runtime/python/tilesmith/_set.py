"""A built set, opened on one device."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from ._attention import SCALAR_OPTIONS, AttentionCall, AttentionOptions
from ._flatmm import FlatmmCall, FlatmmOptions
from ._gemm import GemmCall, GemmOptions
from ._moe_methods import MoeMethods
from ._running import OPEN_SETS
from ._runtime import _library
from ._runtime._abi import TilesmithError
from ._runtime._context import Context
from ._runtime._descriptions import Description
from ._single_pass import SinglePassCall
from ._tensors import Tensor
from ._tensors._arguments import for_device
from ._weight_methods import WeightMethods
from ._weights import PackedWeights


class KernelSet(MoeMethods, WeightMethods):
    """Opens the set in `folder` on PyTorch's current device. Threads may share it.

    With `simulate` it opens on the simulator instead, for tensors in host memory: True takes the
    set's first AMD architecture, or name one. `library` stands in for the GPU driver, or is the
    simulator's path. With `select_for_arch` no device is opened. With `ignore_tuning` selection
    goes by the cost model alone.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        simulate: bool | str = False,
        library: str | None = None,
        select_for_arch: str | None = None,
        ignore_tuning: bool = False,
    ) -> None:
        context = Context(Path(folder), library, select_for_arch, simulate, ignore_tuning)
        super().__init__(context, _library.single_pass_operators(Path(folder)))
        for op in self._single_pass.values():
            self._add_methods(op)
        runtime, handle = self._context.library, self._context.handle
        self.arch: str = runtime.ts_arch(handle).decode()
        self.device_name: str = runtime.ts_device_name(handle).decode()
        self.compute_units: int = runtime.ts_compute_units(handle)

    def instances(self) -> list[str]:
        """The names of the set's instances, on any of its architectures."""
        runtime = self._context.library
        names = (runtime.ts_instance_name(runtime.ts_linked_set(), i) for i in itertools.count())
        return list(dict.fromkeys(name.decode() for name in itertools.takewhile(bool, names)))

    def prepare_gemm(self, a: Tensor, b: Tensor, **options: Any) -> GemmCall:
        """Like `gemm`, but returns the call, to repeat or to capture in a graph."""
        return GemmCall(self._context, *for_device(self._context, a, b, GemmOptions(**options)))

    def gemm(self, a: Tensor, b: Tensor, **options: Any) -> Tensor:
        """epilogue(a @ b) on the current stream. GemmOptions lists the options.

        `a` is [M, K] and `b` is [K, N], either with a batch in front. Their strides give the
        layout, so pass `weight.T` for weights that are stored as [N, K].
        """
        return self._run("gemm", (a, b), options)

    def prepare_attention(
        self, q: Tensor, k: Tensor, v: Tensor | None, **options: Any
    ) -> AttentionCall:
        """Like `attention`, but returns the call, to repeat or to capture in a graph."""
        scalars = {name: options.pop(name) for name in SCALAR_OPTIONS.keys() & options.keys()}
        q, k, v, given = for_device(self._context, q, k, v, AttentionOptions(**options))
        return AttentionCall(self._context, q, k, v, given, scalars)

    def attention(self, q: Tensor, k: Tensor, v: Tensor | None, **options: Any) -> Tensor:
        """softmax(q @ k.T) @ v on the current stream. AttentionOptions lists the options.

        Each is [batch, tokens, heads, dim] with any strides but the last, so pass
        `x.transpose(1, 2)` for a tensor that is stored as [batch, heads, tokens, dim].
        A `k` of five axes is a chunked cache. Without `v`, the cache is latent.
        """
        return self._run("attention", (q, k, v), options)

    def prepare_flatmm(self, a: Tensor, b: PackedWeights, **options: Any) -> FlatmmCall:
        """Like `flatmm`, but returns the call, to repeat or to capture in a graph."""
        return FlatmmCall(self._context, *for_device(self._context, a, b, FlatmmOptions(**options)))

    def flatmm(self, a: Tensor, b: PackedWeights, **options: Any) -> Tensor:
        """epilogue(a @ weights.T) on the current stream. FlatmmOptions lists the options."""
        return self._run("flatmm", (a, b), options)

    def _add_methods(self, op: Description) -> None:
        """NAME and prepare_NAME of a single-pass operator, as its page in the docs says."""
        name, context = op["name"], self._context

        def run(*inputs: Tensor, **options: Any) -> Any:
            return self._run(name, inputs, options)

        def prepare(*inputs: Tensor, **options: Any) -> SinglePassCall:
            return SinglePassCall(context, op, inputs, options)

        for word, method in ((name, run), (f"prepare_{name}", prepare)):
            method.__doc__ = op.get("doc")
            if not hasattr(self, word):
                setattr(self, word, method)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        raise AttributeError(f"neither KernelSet nor an operator of this set has {name!r}")

    def log_problems(self, path: str | os.PathLike[str] | None) -> None:
        """Appends each distinct problem to a file for `--for`. None ends the log."""
        encoded = None if path is None else os.fsencode(path)
        if encoded and b"\0" in encoded:
            raise TilesmithError(f"{path!r} has a null character, so it is no path")
        self._context.library.ts_log_problems(self._context.handle, encoded)

    def close(self) -> None:
        """Unloads the kernels, which no stream or graph may still need."""
        self._context.close()
        OPEN_SETS.pop(self.handle, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
