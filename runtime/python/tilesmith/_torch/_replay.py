"""Eager calls on PyTorch's tensors. The first of its shapes and options is checked and recorded,
and later ones only put their addresses into its arguments.
"""

import array
import ctypes
import dataclasses
import hashlib
import itertools
import operator
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

from .. import _call, _eager, _tensors
from .._moe import Experts
from .._runtime import _library
from .._runtime._abi import TilesmithError
from .._runtime._context import Context
from .._tensors import Tensor, _arguments, _numpy
from .._tensors._arguments import Inputs, Options
from .._tensors._recording import Recording, allocation
from .._tensors._staging import Staged, Staging
from .._weights import PackedWeights

Prepare: TypeAlias = Callable[[str, Inputs, Options], object]

# A cache that grows by a token at each step brings new shapes without end.
MOST_REPLAYS = 4096


class _Replay:
    def __init__(self, context: Context, recording: Recording) -> None:
        self._context, self._function = context, recording.function
        self._steps, self._pointers = list(recording.steps.values()), recording.pointers
        self._args, out = recording.args, recording.out  # which owns the strings
        slots = [it.slot for it in _arguments.tensors_in(out)]
        self._result = operator.itemgetter(*slots) if slots else lambda _: out

    def _args_with(self, addresses: list[int]) -> Any:
        """A copy that points to these, by slot, with its code loaded and its workspace's size."""
        words = array.array("Q", bytes(self._args))
        for at, slot in self._pointers:
            words[at] = addresses[slot]
        args = type(self._args).from_buffer(words)
        args.workspace_size = _call.load(self._context, self._function, args).workspace_size
        return args


class _SimulatedReplay(_Replay):
    def __init__(self, context: Context, recording: Recording) -> None:
        super().__init__(context, recording)
        written = _arguments.tensors_in((recording.out, recording.also_written))
        self._written = [it.slot for it in written]

    def run(self, tensors: list[Tensor]) -> Any:
        for step in self._steps:
            tensors.append(step(tensors))
        context, staging = self._context, Staging(self._context, tensors)
        args = self._args_with([staging.device_address(it.data_ptr()) for it in tensors])
        args.workspace = staging.allocate(args.workspace_size)
        with context.turn():
            staging.upload()
            getattr(context.library, self._function)(context.handle, args, None)
            staging.download(Staged(staging, tensors[slot]) for slot in self._written)
        return self._result(tensors)


class _GpuReplay(_Replay):
    def __init__(self, context: Context, recording: Recording, device: Any) -> None:
        super().__init__(context, recording)
        torch, args = _tensors.torch(), self._args_with(recording.addresses)
        pointers = list(self._pointers)
        if args.workspace_size:
            self._steps.append(allocation((args.workspace_size,), torch.uint8, device))
            pointers.append((type(args).workspace.offset // 8, recording.slots))
        function = ctypes.cast(getattr(context.library, self._function), ctypes.c_void_p).value or 0
        words = array.array("Q", bytes(args))
        plan = function, len(words), len(pointers), *words, *itertools.chain(*pointers)
        self._plan = array.array("Q", plan)  # launch_plan of eager.c
        self._plan_address = self._plan.buffer_info()[0]
        # torch.cuda.current_stream() takes as long as a launch.
        self._stream, self._index = torch._C._cuda_getCurrentRawStream, device.index

    def run(self, tensors: list[Tensor]) -> Any:
        for step in self._steps:
            tensors.append(step(tensors))
        handle, stream = self._context.handle.value or 0, self._stream(self._index)
        if status := _eager.launch(self._plan_address, tensors, handle, stream):
            raise _library.failure(self._context.library, status)
        return self._result(tensors)


# Weights are frozen and long-lived, so each is described once. By `id`, while it lives.
_DESCRIBED: dict[int, tuple[bytes, list[Tensor]]] = {}


def _describe_once(value: Any) -> tuple[bytes, list[Tensor]]:
    torch = _tensors.torch()
    if isinstance(value, PackedWeights | Experts):
        fields = tuple(vars(value).values())
        key, held = _eager.describe("", fields, {}, _describe_other)
        found = _DESCRIBED[id(value)] = hashlib.sha256(key).digest(), held  # quicker to look up
        weakref.finalize(value, _DESCRIBED.pop, id(value), None)
        return found
    if isinstance(value, torch.dtype):  # which lives for ever
        return _DESCRIBED.setdefault(id(value), (repr(value).encode(), []))
    if isinstance(value, torch.Tensor):
        kind = f"{value.layout} tensor of {value.dtype}"
        raise TilesmithError(f"a {kind} is on {value.device}, where no kernel can read it")
    if _numpy.is_array(value):
        raise TilesmithError(_arguments.MIXED)
    if dataclasses.is_dataclass(value) or _arguments.tensors_in(value):
        raise TilesmithError(f"a call takes no {type(value).__name__} there")
    return ascii((type(value), value)).encode(), []


def _describe_other(value: Any, tensors: list[Tensor]) -> bytes:
    key, held = _DESCRIBED.get(id(value)) or _describe_once(value)
    tensors += held
    return key


class Replays:
    """Those of one set."""

    def __init__(self, context: Context) -> None:
        _eager.use(_tensors.torch().Tensor)
        self._context = context
        self._known: dict[bytes, _SimulatedReplay | _GpuReplay] = {}

    def _record(self, prepare: Prepare, name: str, given: Any) -> _SimulatedReplay | _GpuReplay:
        recording = Recording(simulated=bool(self._context.simulator))
        tensors = _arguments.tensors_in(given)
        if recording.simulated:
            _arguments.check_on_host(tensors)
        prepare(name, *_arguments.mapped(given, recording.add))
        if recording.simulated:
            return _SimulatedReplay(self._context, recording)
        return _GpuReplay(self._context, recording, tensors[0].device)

    def run(self, prepare: Prepare, name: str, inputs: Inputs, options: Options) -> Any:
        """`prepare` makes a Call of the other three, the same one whenever `name` is the same."""
        key, tensors = _eager.describe(name, inputs, options, _describe_other)
        replay = self._known.get(key)
        if replay is None:
            if len(self._known) >= MOST_REPLAYS:
                self._known.clear()
            replay = self._known[key] = self._record(prepare, name, (inputs, options))
        return replay.run(tensors)
