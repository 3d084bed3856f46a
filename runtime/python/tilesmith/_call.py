"""What the calls of all operators share: selection, the workspace and the launch."""

import ctypes
import enum
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from . import _tensors
from ._runtime import _abi
from ._runtime._context import Context
from ._runtime._warnings import warn
from ._tensors import Tensor, _arguments
from ._tensors._recording import Recorded
from ._tensors._staging import Staged

Result = TypeVar("Result")

BASES = ("estimated", "nearby", "measured", "predicted", "nearby_predicted")  # as in ts_basis


@dataclass(frozen=True)
class Selection:
    instance: str
    workspace_size: int
    split_k: int
    estimated_us: float
    basis: str  # one of BASES; all but "estimated" are from the set's tuning table
    measured_us: float | None
    general: bool = False  # whether the instance is a general one, which is several times slower
    why_general: str | None = None
    predicted_us: float | None = None


class GeneralInstanceWarning(UserWarning):
    """A call got a general instance. Each kind of problem warns once."""


_kinds_warned_of: set[tuple[str, str | None]] = set()


def _warn_once(selection: Selection) -> None:
    kind = selection.instance, selection.why_general
    if kind in _kinds_warned_of:
        return
    _kinds_warned_of.add(kind)
    warn(
        f"this call runs on the slow {selection.instance}: {selection.why_general}. "
        "`tilesmith build full --for` a log of your problems (TILESMITH_PROBLEM_LOG) "
        "makes specialised instances for them",
        GeneralInstanceWarning,
    )


def load(context: Context, function: str, args: Any) -> Selection:
    """Selects an instance, and loads its code."""
    chosen = _abi.Selection(size=ctypes.sizeof(_abi.Selection))
    getattr(context.library, f"{function}_select")(context.handle, args, chosen)
    with context.turn():
        getattr(context.library, f"{function}_prepare")(context.handle, args, None)
    selection = Selection(
        chosen.instance.decode(),
        chosen.workspace_size,
        chosen.split_k,
        chosen.estimated_us,
        BASES[chosen.basis],
        chosen.measured_us or None,
        bool(chosen.general),
        chosen.why_general.decode() or None,
        chosen.predicted_us or None,
    )
    if chosen.general and not args.instance:
        _warn_once(selection)
    return selection


class Contents(enum.Enum):
    """What a call's output holds."""

    SET = enum.auto()  # it is the caller's own, or has been written
    UNSET = enum.auto()  # it is new, and a run writes all of it
    ZEROS = enum.auto()  # it is new, and was cleared

    @classmethod
    def of(cls, given: Tensor | None) -> "Contents":
        return cls.UNSET if given is None else cls.SET


class Call(Generic[Result]):
    """A checked call with its code loaded, which reads its tensors afresh each time it runs.

    On a GPU's tensors it allocates nothing and waits for nothing, so a graph can capture it. It
    owns one workspace, so it must not run on two streams at once.
    """

    def _prepare(
        self,
        context: Context,
        function: str,
        args: Any,
        tensors: tuple[Any, ...],
        out: Result,
        contents: Contents,
        also_written: Tensor | None = None,
    ) -> None:
        """`tensors` holds all that `args` points to, and begins with a tensor."""
        if isinstance(first := tensors[0], Recorded):
            first.recording.finish(function, args, out, also_written)
            return
        self.selection = load(context, function, args)
        self._out, self._contents = out, contents
        self._context, self._args, self._launch = context, args, getattr(context.library, function)
        size = self.selection.workspace_size
        self._staging = first.staging if isinstance(first, Staged) else None
        workspace = None
        if self._staging:
            self._written = _arguments.tensors_in((out, also_written))
            for tensor in self._written:
                tensor.check_writable()
            self._out, self._contents = _arguments.result(out), Contents.ZEROS
            args.workspace = self._staging.allocate(size)
        else:
            workspace = first.new_empty(size, dtype=_tensors.type_like(first, "u8"))
            args.workspace = workspace.data_ptr()
            self._home = _tensors.torch().cuda.current_stream(context.device_index)
            self._streams = {self._home.cuda_stream}
        args.workspace_size = size
        self._kept_alive = (tensors, workspace)

    @property
    def out(self) -> Result:
        """Where each run writes. Unless the caller gave it, it holds zeros before the first."""
        if self._contents is Contents.UNSET:
            self._contents = Contents.ZEROS
            for tensor in _arguments.tensors_in(self._out):
                tensor.zero_()
        return self._out

    def _join(self, stream: Any) -> None:
        """PyTorch would reuse a freed tensor as soon as the stream that allocated it is done."""
        for tensor in _arguments.tensors_in((self._kept_alive, self._out)):
            tensor.record_stream(stream)
        # The zeros must not come after the results. A capture may not wait, and begins with a wait.
        cuda = _tensors.torch().cuda
        if self._contents is Contents.ZEROS and not cuda.is_current_stream_capturing():
            stream.wait_stream(self._home)
        self._streams.add(stream.cuda_stream)

    def __call__(self) -> Result:
        """Enqueues the work on PyTorch's current stream, or with host tensors waits for it."""
        context = self._context
        if self._staging:
            with context.turn():
                self._staging.upload()
                self._launch(context.handle, self._args, None)
                self._staging.download(self._written)
        else:
            stream = _tensors.torch().cuda.current_stream(context.device_index)
            if stream.cuda_stream not in self._streams:
                self._join(stream)
            self._launch(context.handle, self._args, stream.cuda_stream)
        if self._contents is Contents.UNSET:
            self._contents = Contents.SET
        return self._out
