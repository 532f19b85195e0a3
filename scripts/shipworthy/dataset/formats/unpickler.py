"""Load a screened pickle with stand-ins for the globals that data needs, and no others.

Nothing that a file names is imported or called: each allowed name maps to a function here.
"""

import io
import pickle
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from shipworthy.dataset.formats.tensors import (
    DTYPES,
    DType,
    Geometry,
    NumpyArray,
    Storage,
    Tensor,
    Unreadable,
    geometry_of,
    in_memory,
    refuse_state,
)

MAX_PICKLE_BYTES = 2**31
MAX_AXES = 32
TOO_LARGE = "has over 2 GiB of data outside its tensors: save it as several files."

Locate = Callable[[str, DType, int], Storage]

_NUMPY_TYPE = re.compile(r"[biufcSU]\d{1,6}", re.ASCII)
_CONSTANTS: dict[str, DType] = {
    "torch.storage.UntypedStorage": DTYPES["uint8"],
    **{f"torch.{name}": dtype for name, dtype in DTYPES.items()},
    **{
        f"{module}.{dtype.storage_class}": dtype
        for dtype in DTYPES.values()
        for module in ("torch", "torch.cuda")
        if dtype.storage_class
    },
}


def load(data: bytes, locate: Locate) -> tuple[Any, dict[str, Storage]]:
    """The object in a pickle that has passed the screen, and its storages by key."""
    unpickler = _Unpickler(data, locate)
    try:
        return unpickler.load(), unpickler.storages
    except Unreadable:
        raise
    except (pickle.UnpicklingError, ValueError) as error:
        raise Unreadable(f"is damaged: {str(error)[:200].rstrip('.')}.") from error
    except (TypeError, AttributeError, LookupError, ArithmeticError, EOFError) as error:
        raise Unreadable("is damaged: its pickle does not describe valid objects.") from error


class _Whole(io.BytesIO):
    """With `peek`, the unpickler takes all the bytes at once instead of opcode by opcode."""

    def peek(self, size: int = 0) -> bytes:
        return self.getvalue()[self.tell() :]


class _Ordered(dict[Any, Any]):
    """An OrderedDict, less the attributes that a state dict carries."""

    __slots__ = ()

    def __setstate__(self, state: Any) -> None:
        if type(state) is not dict:
            refuse_state()


class _NumpyType:
    __slots__ = ("dtype",)

    def __init__(self, code: str, align: bool, copy: bool) -> None:
        self.dtype = np.dtype(code) if _NUMPY_TYPE.fullmatch(code) else None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _require_flat(state)
        if self.dtype is not None and state[1] == ">":
            self.dtype = self.dtype.newbyteorder(">")


class _Array(NumpyArray):
    __slots__ = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _require_flat(state)
        _, shape, numpy_type, fortran, data = state
        dtype = numpy_type.dtype
        if dtype is not None and dtype.isnative and dtype.name in DTYPES:
            geometry = _geometry(shape, None)
            if fortran:
                geometry = geometry_of(shape, geometry_of(shape[::-1]).stride[::-1])
            self.tensor = in_memory(memoryview(data), DTYPES[dtype.name], geometry)


def _require_flat(arguments: tuple[Any, ...]) -> None:
    """The screen counts on this: see `screen._usual`."""
    if len(arguments) > MAX_AXES:
        raise ValueError("a call in its pickle has too many arguments")
    for argument in arguments:
        if type(argument) is tuple and (len(argument) > MAX_AXES or tuple in map(type, argument)):
            raise ValueError("a call in its pickle has nested arguments")


def _sizes(sizes: Any) -> tuple[int, ...]:
    valid = type(sizes) is tuple and len(sizes) <= MAX_AXES
    if not valid or not all(type(size) is int and 0 <= size < 2**63 for size in sizes):
        raise ValueError("a tensor has an invalid shape or stride")
    return tuple(sizes)


def _geometry(shape: Any, stride: Any) -> Geometry:
    return geometry_of(_sizes(shape), None if stride is None else _sizes(stride))


def _scalar(numpy_type: _NumpyType, data: bytes) -> Any:
    if numpy_type.dtype is None:
        raise Unreadable("holds a NumPy scalar that is neither a number nor text.")
    if not numpy_type.dtype.itemsize or numpy_type.dtype.kind == "U":
        order = "be" if numpy_type.dtype.byteorder == ">" else "le"
        return data.decode(f"utf-32-{order}", "surrogatepass").rstrip("\0")
    value = np.frombuffer(data, numpy_type.dtype).item()
    return float(value) if isinstance(value, np.longdouble) else value


def _latin1(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise ValueError("its pickle names an unexpected encoding")
    return text.encode("latin1")


def _parameter(tensor: Tensor, *_: Any) -> Tensor:
    if type(tensor) is not Tensor:
        raise ValueError("a parameter holds no tensor")
    return tensor


_NUMPY_CORES = ("numpy.core", "numpy._core")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_parameter": _parameter,
    "torch.Size": _sizes,
    "torch.device": lambda kind, index=0: "" + kind,
    "_codecs.encode": _latin1,
    "builtins.bytes": lambda: b"",
    "builtins.set": lambda items: list.copy(items),
    "builtins.frozenset": lambda items: list.copy(items),
    "numpy.dtype": _NumpyType,
    "numpy.ndarray": refuse_state,
    **{f"{core}.multiarray.scalar": _scalar for core in _NUMPY_CORES},
    **{f"{core}.multiarray._reconstruct": lambda *_: _Array() for core in _NUMPY_CORES},
    **{f"{core}.numeric._frombuffer": lambda *_: _Array() for core in _NUMPY_CORES},
    **{
        f"{module}.{name}": lambda *parts: "/".join(parts).replace("//", "/")
        for module in ("pathlib", "pathlib._local")
        for name in ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath")
    },
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, locate: Locate) -> None:
        super().__init__(_Whole(data))
        self.storages: dict[str, Storage] = {}
        self._locate = locate
        # One long string can be handed to any number of calls, each of which copies it.
        self._copies_left = 8 * len(data) + 2**20

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if full_name in _CONSTANTS:
            return _CONSTANTS[full_name]
        function: Any
        if full_name == "collections.OrderedDict":
            function = lambda: _Ordered()  # noqa: E731
        elif full_name in ("torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_tensor_v3"):
            function = _tensor_maker(typed=name.endswith("2"))
        elif full_name in _FUNCTIONS:
            function = self._guarded(_FUNCTIONS[full_name])
        else:
            raise Unreadable(
                f"needs the forbidden pickle global {full_name[:100]!r}, which could run code: "
                "save only dense tensors, numbers, text, lists and dicts."
            )
        function.__setstate__ = refuse_state
        return function

    def _guarded(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            _require_flat(arguments)
            for argument in arguments:
                if type(argument) in (str, bytes, list):
                    self._copies_left -= len(argument)
            if self._copies_left < 0:
                raise ValueError("its pickle copies far more data than it holds")
            return function(*arguments)

        return call

    def persistent_load(self, identity: Any) -> Storage:
        # The legacy format adds a sixth item, which is None since torch 0.4.
        tag, dtype, key, device, count = identity[:5]
        if not (
            tag == "storage"
            and type(dtype) is DType
            and type(key) is type(device) is str
            and type(count) is int
            and count >= 0
            and (len(identity) == 5 or identity[5:] == (None,))
        ):
            raise ValueError("a storage is not described as torch.save would")
        storage = self.storages.get(key)
        if storage is None:
            storage = self.storages[key] = self._locate(key, dtype, count * dtype.size)
        elif count and (storage.dtype is not dtype or storage.size != count * dtype.size):
            raise ValueError("a storage is described in two ways")
        return storage


def _tensor_maker(*, typed: bool) -> Callable[..., Tensor]:
    """The stand-in for `_rebuild_tensor_v2` or, with the dtype as an argument, `_v3`."""
    geometries: dict[tuple[Any, Any], Geometry] = {}

    def make(
        storage: Any, offset: Any, shape: Any, stride: Any, grad: Any, hooks: Any, *rest: Any
    ) -> Tensor:
        dtype, flags = (storage.dtype, rest) if typed else (rest[0], rest[1:])
        if flags:
            raise Unreadable("holds a lazily negated or conjugated tensor: save its `clone()`.")
        geometry = geometries.get((shape, stride))
        if geometry is None:
            geometry = geometries[shape, stride] = _geometry(shape, _sizes(stride))
        if not (
            type(storage) is Storage
            and type(dtype) is DType
            and type(offset) is int
            and type(grad) is bool
            and type(hooks) is _Ordered
            and offset >= 0
        ):
            raise ValueError("a tensor is not described as torch.save would")
        if geometry.span and (offset + geometry.span) * dtype.size > storage.size:
            raise ValueError("a tensor reaches outside its storage")
        return tuple.__new__(Tensor, (storage, dtype, offset, geometry))

    return make
