"""As much of PyTorch as the tilesmith module uses, with all tensors in the simulator's memory."""

import ctypes
import dataclasses
import itertools
import math
import struct
import types
from collections.abc import Sequence
from pathlib import Path

SIMULATOR = Path(__file__).resolve().parents[2] / "build" / "libtilesmith-sim.so"
UNSET = 0x7B  # every byte of new memory

float32, bfloat16, int8, uint8 = "torch.float32", "torch.bfloat16", "torch.int8", "torch.uint8"
int32, float16 = "torch.int32", "torch.float16"
float8_e4m3fn, float8_e4m3fnuz = "torch.float8_e4m3fn", "torch.float8_e4m3fnuz"


@dataclasses.dataclass
class Stream:
    cuda_stream: int
    recorded: list["Tensor"] = dataclasses.field(default_factory=list)
    awaited: list["Stream"] = dataclasses.field(default_factory=list)

    def wait_stream(self, other: "Stream") -> None:
        self.awaited.append(other)


cuda = types.SimpleNamespace(
    is_available=lambda: True,
    synchronize=lambda: None,
    current_device=lambda: 0,
    current_stream=lambda index: Stream(0),
    is_current_stream_capturing=lambda: False,
)


@dataclasses.dataclass(frozen=True)
class Tensor:
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str = float32
    device: str = "cuda:0"

    @property
    def is_cuda(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def mT(self) -> "Tensor":
        shape, strides = ((*v[:-2], v[-1], v[-2]) for v in (self.shape, self.strides))
        return dataclasses.replace(self, shape=shape, strides=strides)

    def get_device(self) -> int:
        return int(self.device[-1])

    def data_ptr(self) -> int:
        return self.address

    def dim(self) -> int:
        return len(self.shape)

    def element_size(self) -> int:
        return {float32: 4, int32: 4, bfloat16: 2, float16: 2}.get(self.dtype, 1)

    def numel(self) -> int:
        return math.prod(self.shape)

    def stride(self, axis: int | None = None) -> int | tuple[int, ...]:
        return self.strides if axis is None else self.strides[axis]

    def new_empty(self, shape: int | tuple[int, ...], dtype: str) -> "Tensor":
        return empty(shape if isinstance(shape, tuple) else (shape,), dtype, self.device)

    def new_zeros(self, shape: int | tuple[int, ...], dtype: str) -> "Tensor":
        return self.new_empty(shape, dtype).zero_()

    def zero_(self) -> "Tensor":
        ctypes.memset(self.address, 0, len(self.contents()))
        return self

    def record_stream(self, stream: Stream) -> None:
        stream.recorded.append(self)

    def to(self, device: str | None = None, dtype: str | None = None) -> "Tensor":
        assert dtype in (None, self.dtype)
        return dataclasses.replace(self, device=device or self.device)

    def eq(self, value: int) -> types.SimpleNamespace:
        places = itertools.product(*map(range, self.shape))
        return types.SimpleNamespace(all=lambda: all(self[place] == value for place in places))

    def view(self, dtype: str) -> "Tensor":
        return dataclasses.replace(self, dtype=dtype)

    def cpu(self) -> "Tensor":
        return self.to("cpu")

    def is_contiguous(self) -> bool:
        return self.strides == _dense(self.shape)

    def contiguous(self) -> "Tensor":
        assert self.strides == _dense(self.shape)
        return self

    def contents(self) -> bytes:
        return ctypes.string_at(self.contiguous().address, self.numel() * self.element_size())

    def __getitem__(self, index: tuple[int, ...]) -> float:
        offset = sum(i * stride for i, stride in zip(index, self.strides, strict=True))
        raw = ctypes.string_at(self.address + self.element_size() * offset, self.element_size())
        if self.dtype in (int8, int32):
            return int.from_bytes(raw, "little", signed=True)
        if self.dtype == float16:
            return float(struct.unpack("<e", raw)[0])
        return float(struct.unpack("<f", raw.rjust(4, b"\0"))[0])  # bf16 is half of an f32


def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[i + 1 :]) for i in range(len(shape)))


def tensor(shape: tuple[int, ...], values: Sequence[float] = (), dtype: str = float32) -> Tensor:
    pointer = ctypes.c_void_p()
    size = ctypes.c_size_t(4 * math.prod(shape) + 4)
    assert ctypes.CDLL(str(SIMULATOR)).hipMalloc(ctypes.byref(pointer), size) == 0
    assert pointer.value
    ctypes.memset(pointer, UNSET, size.value)
    made = Tensor(pointer.value, shape, _dense(shape), dtype)
    code = {int8: "b", int32: "<i", uint8: "B", float16: "<e"}.get(dtype, "<f")
    raw = b"".join(struct.pack(code, value)[-made.element_size() :] for value in values)
    ctypes.memmove(made.address, raw, len(raw))
    return made


def empty(shape: tuple[int, ...], dtype: str, device: str) -> Tensor:
    return tensor(shape, dtype=dtype).to(device)


def ones(shape: tuple[int, ...], dtype: str, device: str) -> Tensor:
    return tensor(shape, [1] * math.prod(shape), dtype).to(device)
