"""Eager calls on PyTorch's tensors. The first of its shapes and options is checked and recorded,
and later ones only put their addresses into its arguments.
"""

import array
import ctypes
import dataclasses
import operator
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from . import _arguments, _call, _numpy, _tensors
from ._abi import Status, TilesmithError
from ._arguments import Inputs, Options
from ._context import Context
from ._moe import Experts
from ._recording import Recording, allocation
from ._staging import Staged, Staging
from ._tensors import Tensor
from ._weights import PackedWeights

Prepare: TypeAlias = Callable[[str, Inputs, Options], object]

# A cache that grows by a token at each step brings new shapes without end.
MOST_REPLAYS = 4096

_LAUNCH = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)
_WEIGHTS = (PackedWeights, Experts)


class _Replay:
    def __init__(self, context: Context, recording: Recording, device: Any) -> None:
        torch, args, out = _tensors.torch(), recording.args, recording.out
        self._context, self._device, self._function = context, device, recording.function
        self._index = device.index
        self._steps, self._pointers = list(recording.steps.values()), recording.pointers
        self._args, self._words = args, array.array("Q", bytes(args))  # `args` owns the strings
        self._workspace_at, self._workspace_size = type(args).workspace.offset // 8, -1
        entry = ctypes.cast(getattr(context.library, recording.function), ctypes.c_void_p)
        self._enqueue = _LAUNCH(entry.value or 0)
        # torch.cuda.current_stream() takes as long as a launch.
        self._stream = None if context.simulator else torch._C._cuda_getCurrentRawStream
        self._written = [it.slot for it in _arguments.tensors_in((out, recording.also_written))]
        slots = [it.slot for it in _arguments.tensors_in(out)]
        self._result = operator.itemgetter(*slots) if slots else lambda _: out

    def _load(self, words: "array.array[int]") -> int:
        """Returns the size of the workspace."""
        args = type(self._args).from_buffer(words)
        size = _call.load(self._context, self._function, args).workspace_size
        self._new_workspace = allocation((size,), _tensors.torch().uint8, self._device)
        self._workspace_size = size
        return size

    def _failure(self, status: int) -> TilesmithError:
        message = self._context.library.ts_last_error().decode(errors="replace")
        return TilesmithError(message, Status(status))

    def _simulate(self, tensors: list[Tensor]) -> None:
        context, words = self._context, self._words[:]
        staging = Staging(context, tensors)
        for at, slot in self._pointers:
            words[at] = staging.device_address(tensors[slot].data_ptr())
        size = self._load(words)
        words[self._workspace_at], words[self._workspace_at + 1] = staging.allocate(size), size
        with context.turn():
            staging.upload()
            if status := self._enqueue(context.handle, words.buffer_info()[0], None):
                raise self._failure(status)
            staging.download(Staged(staging, tensors[slot]) for slot in self._written)

    def run(self, tensors: list[Tensor]) -> Any:
        for step in self._steps:
            tensors.append(step(tensors))
        if self._stream is None:
            self._simulate(tensors)
            return self._result(tensors)
        words = self._words[:]
        for at, slot in self._pointers:
            words[at] = tensors[slot].data_ptr()
        if size := self._workspace_size:
            size = self._load(words) if size < 0 else size
            workspace = self._new_workspace(tensors)
            words[self._workspace_at], words[self._workspace_at + 1] = workspace.data_ptr(), size
        stream = self._stream(self._index)
        if status := self._enqueue(self._context.handle, words.buffer_info()[0], stream):
            raise self._failure(status)
        return self._result(tensors)


class Replays:
    """Those of one set."""

    def __init__(self, context: Context) -> None:
        torch = _tensors.torch()
        self._context, self._tensor = context, torch.Tensor
        self._plain = {str, int, float, bool, type(None), torch.dtype}
        self._known: dict[tuple[Any, ...], _Replay] = {}
        # Weights are frozen and long-lived, so each is described once. By `id`, while it lives.
        self._weights: dict[int, tuple[str, list[Tensor]]] = {}

    def _note_weights(self, weights: PackedWeights | Experts) -> tuple[str, list[Tensor]]:
        key: list[Any] = []
        tensors: list[Tensor] = []
        self._describe(vars(weights).values(), key, tensors)
        noted = self._weights[id(weights)] = sys.intern(repr(key)), tensors
        weakref.finalize(weights, self._weights.pop, id(weights), None)
        return noted

    def _describe(self, values: Iterable[Any], key: list[Any], tensors: list[Tensor]) -> None:
        """Adds all that a recording depends on to `key`. Tensors come in the order of `mapped`."""
        tensor, plain = self._tensor, self._plain
        for it in values:
            kind = type(it)
            if kind in plain:
                key.append(it)
            elif kind is tensor or isinstance(it, tensor):
                key += it.shape, it.stride(), it.dtype, it.get_device(), it.data_ptr() & 15
                tensors.append(it)
            elif isinstance(it, _WEIGHTS):
                text, held = self._weights.get(id(it)) or self._note_weights(it)
                key.append(text)
                tensors += held
            elif isinstance(it, (list, tuple)):
                key.append(len(it))
                self._describe(it, key, tensors)
            elif _numpy.is_array(it):
                raise TilesmithError(_arguments.MIXED)
            elif dataclasses.is_dataclass(it) or _arguments.tensors_in(it):
                raise TilesmithError(f"a call takes no {kind.__name__} there")
            else:
                key += kind, repr(it)

    def _record(self, prepare: Prepare, name: str, given: Any, tensors: list[Tensor]) -> _Replay:
        recording = Recording(simulated=bool(self._context.simulator))
        if recording.simulated:
            _arguments.check_on_host(tensors)
        prepare(name, *_arguments.mapped(given, recording.add))
        return _Replay(self._context, recording, tensors[0].device)

    def run(self, prepare: Prepare, name: str, inputs: Inputs, options: Options) -> Any:
        """`prepare` makes a Call of the other three, the same one whenever `name` is the same."""
        parts: list[Any] = [name, *options]
        tensors: list[Tensor] = []
        self._describe((*inputs, *options.values()) if options else inputs, parts, tensors)
        key = tuple(parts)
        replay = self._known.get(key)
        if replay is None:
            if len(self._known) >= MOST_REPLAYS:
                self._known.clear()
            replay = self._known[key] = self._record(prepare, name, (inputs, options), tensors)
        return replay.run(tensors)
