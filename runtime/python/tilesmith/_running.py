"""Which way a call takes: prepared and run once, replayed, or as one of PyTorch's operators."""

import itertools
import sys
import weakref
from typing import TYPE_CHECKING, Any

from ._runtime._context import Context
from ._runtime._descriptions import Description
from ._tensors._arguments import Inputs, Options
from ._torch import _at_hand

if TYPE_CHECKING:
    from ._torch._replay import Replays

OPEN_SETS: "weakref.WeakValueDictionary[int, Running]" = weakref.WeakValueDictionary()
_handles = itertools.count(1)


class Running:
    def __init__(self, context: Context, single_pass: dict[str, Description]) -> None:
        self._context, self._single_pass = context, single_pass
        self._replays: Replays | None = None
        self._redefined: list[str] = []  # operators that PyTorch knows with other arguments
        self.handle = next(_handles)  # stands for the set in the operators of `tilesmith.ops`
        OPEN_SETS[self.handle] = self
        if ops := sys.modules.get(f"{__package__}.ops"):
            ops.register_own(self)

    def _prepare_at_hand(self, name: str, inputs: Inputs, options: Options) -> None:
        prepare = getattr(self, f"prepare_{name}")
        _at_hand.prepare(prepare, name, self._single_pass.get(name), inputs, options)

    def _start_replays(self) -> "Replays":
        from ._torch._replay import Replays  # NumPy's arrays need no compiled module

        self._replays = Replays(self._context)
        return self._replays

    def _run(self, name: str, inputs: Inputs, options: Options) -> Any:
        # Only PyTorch's have the first, and from its release 2.10 on the second.
        first = type(inputs[0]) if inputs else None
        if not (hasattr(first, "requires_grad") and hasattr(first, "__dlpack_c_exchange_api__")):
            return getattr(self, f"prepare_{name}")(*inputs, **options)()
        torch = sys.modules["torch"]
        # The dispatcher takes as long as a launch, so a call passes it only if something listens.
        if torch.compiler.is_dynamo_compiling() or torch._C._len_torch_dispatch_stack():
            from . import ops

            return ops.call(self, name, inputs, options)
        replays = self._replays or self._start_replays()
        return replays.run(self._prepare_at_hand, name, inputs, options)
