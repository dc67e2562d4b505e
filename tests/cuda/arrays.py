"""Arrays and array functions of the stand-in CuPy.

NumPy does the arithmetic. The real CuPy decides what exists: a function, method or keyword that it lacks is refused,
as is anything that would mix host and device arrays.
"""

import ast
import inspect
import operator
from functools import cache
from types import SimpleNamespace

import cupy as real
import numpy as np

from tests.cuda.machine import machine

# Functions that take no array, so that their arguments are host values.
CREATORS = {"empty", "zeros", "ones", "full", "arange", "linspace", "eye", "identity", "tri", "indices"}
# The host must wait for these, because the shape or the validity of the result depends on the data.
SYNCHRONISING = {"nonzero", "flatnonzero", "argwhere", "unique", "bincount", "compress", "extract", "delete"}
SEQUENCE_FUNCTIONS = {"concatenate", "stack", "hstack", "vstack", "column_stack", "dstack"}
HOST_RESULTS = {"shape", "ndim", "size", "may_share_memory", "shares_memory", "result_type", "can_cast"}
# CuPy takes floats too, but its sums of them depend on timing, and its minima and maxima are rounded to float32.
SCATTER_DTYPES = {
    "add": {"int32", "uint32", "uint64"},
    "subtract": {"int32", "uint32"},
    **{name: {"int32", "uint32", "uint64"} for name in ("maximum", "minimum")},
    **{name: {"int32", "uint32", "int64", "uint64"} for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
}
UFUNC_METHODS = {
    "reduce": {"add", "multiply", "maximum", "minimum"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
    "at": set(SCATTER_DTYPES),
}


class ndarray:
    """A device array. `contents` is the NumPy array behind it, for the emulator's own use."""

    __slots__ = ("__weakref__", "contents")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, contents):
        self.contents = contents

    def __getattr__(self, name):
        if name.startswith("_") or name in ("base", "flat") or not hasattr(real.ndarray, name):
            raise AttributeError(f"the stand-in for cupy.ndarray has no attribute {name!r}")
        if name in ("T", "mT", "real", "imag"):
            return ndarray(getattr(self.contents, name))
        if not callable(getattr(real.ndarray, name)):
            return getattr(self.contents, name)
        return lambda *args, **kwargs: _method(name)(self, *args, **kwargs)

    @property
    def data(self):
        return SimpleNamespace(ptr=machine.expose(self.contents), device_id=0)

    @property
    def device(self):
        import cupy

        return cupy.cuda.Device(0)

    @property
    def __cuda_array_interface__(self):
        interface = self.contents.__array_interface__
        return {**{key: interface[key] for key in ("shape", "typestr", "data", "strides")}, "version": 3, "stream": 1}

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return SimpleNamespace(exported=self)

    def get(self, stream=None, order="C", out=None, blocking=True):
        machine.traffic.syncs += 1
        machine.traffic.bytes_to_host += self.contents.nbytes
        if out is None:
            return self.contents.copy(order)
        _check_same_layout(self, out)
        out[...] = self.contents
        return out

    def set(self, arr, stream=None):
        _check_same_layout(self, arr)
        machine.traffic.bytes_to_device += arr.nbytes
        self.contents[...] = arr

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, numpy_ufunc, method, *args, **kwargs):
        if not hasattr(real, numpy_ufunc.__name__):
            return NotImplemented
        return getattr(function(numpy_ufunc.__name__), method)(*args, **kwargs)

    def __array_function__(self, numpy_function, types, args, kwargs):
        import cupy

        module = cupy
        for part in numpy_function.__module__.split(".")[1:]:
            module = getattr(module, part, None)
        if not hasattr(module, numpy_function.__name__) or not all(kind is ndarray for kind in types):
            return NotImplemented
        return getattr(module, numpy_function.__name__)(*args, **kwargs)

    def __getitem__(self, key):
        return _wrap(self.contents[_index(key)])

    def __setitem__(self, key, value):
        key, value = _index(key), _operand(value)
        machine.traffic.operations += 1
        value = value.copy() if isinstance(value, np.ndarray) else value
        self.contents[key] = value
        if np.ndim(value) and any(isinstance(part, np.ndarray) for part in key):
            stored = self.contents[key]
            if not np.array_equal(stored, np.broadcast_to(value, stored.shape).astype(stored.dtype), equal_nan=True):
                raise ValueError("different values were assigned to one element: on a GPU any of them may win")

    def __len__(self):
        return len(self.contents)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __repr__(self):
        return f"device {self.contents!r}"

    def __format__(self, specification):
        return format(self.get(), specification)


class ufunc:
    """An elementwise function, with those of NumPy's ufunc methods that CuPy has."""

    def __init__(self, name):
        self.name = self.__name__ = name
        self._numpy = getattr(np, name)

    def __call__(self, *args, out=None, dtype=None, casting="same_kind"):
        if not all(isinstance(arg, ndarray) or np.isscalar(arg) for arg in args):
            raise TypeError(f"Unsupported type among the operands of {self.name}: {[type(arg) for arg in args]}")
        return _apply(self._numpy, args, {"dtype": dtype, "casting": casting} | ({} if out is None else {"out": out}))

    def __getattr__(self, method):
        if method != "outer" and method not in UFUNC_METHODS:
            raise AttributeError(method)

        def call(array, *args, **kwargs):
            if method != "outer" and self.name not in UFUNC_METHODS[method]:
                raise NotImplementedError(f"`cupy.{self.name}.{method}` is not supported yet")
            if method == "at" and array.dtype.name not in SCATTER_DTYPES[self.name]:
                raise TypeError(f"cupy.{self.name}.at is exact only for {sorted(SCATTER_DTYPES[self.name])}")
            return _apply(getattr(self._numpy, method), (array, *args), kwargs)

        return call


def upload(host, order="K"):
    """Return a device copy of a NumPy array."""
    fortran = order == "F" or (order in ("K", "A") and host.flags.f_contiguous and not host.flags.c_contiguous)
    contents = machine.allocate(host.shape, host.dtype.newbyteorder("="), "F" if fortran else "C")
    contents[...] = host
    return ndarray(contents)


@cache
def function(name, submodule=None):
    """Return the stand-in for ``cupy.<name>`` or ``cupy.<submodule>.<name>``."""
    original, implementation = (getattr(getattr(top, submodule) if submodule else top, name) for top in (real, np))
    if original is implementation:
        return original
    if isinstance(implementation, np.ufunc) and name != "matmul":
        return ufunc(name)
    check = _signature_check(original)

    def call(*args, **kwargs):
        check(args, kwargs)
        if name in CREATORS:
            if any(isinstance(value, ndarray) for value in (*args[:1], kwargs.get("shape"))):
                raise TypeError(f"cupy.{name} takes its size from the host")
        elif name in HOST_RESULTS:
            return implementation(*map(_operand, args), **kwargs)
        elif name in SEQUENCE_FUNCTIONS:
            if not all(isinstance(item, ndarray) for item in args[0]):
                raise TypeError(f"cupy.{name} takes a sequence of device arrays")
        elif args and isinstance(args[0], list | tuple):
            raise TypeError(f"cupy.{name} takes a device array, not a {type(args[0]).__name__}")
        machine.traffic.syncs += name == "where" and len(args) == 1
        return _call_like_cupy(name, implementation, args, kwargs)

    return call


@cache
def _method(name):
    check = _signature_check(getattr(real.ndarray, name))

    def call(self, *args, **kwargs):
        check((self, *args), kwargs)
        if name in ("item", "tolist", "tobytes"):
            return getattr(self.get(), name)(*args, **kwargs)
        if name == "astype" and {"casting", "subok"} & set(kwargs):
            raise TypeError("casting and subok are not supported yet")
        return _call_like_cupy(name, getattr(np.ndarray, name), (self, *args), kwargs)

    return call


def _call_like_cupy(name, implementation, args, kwargs):
    if name in ("sort", "argsort"):
        if kwargs.get("kind") not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        kwargs = {**kwargs, "kind": "stable"}
    machine.traffic.syncs += name in SYNCHRONISING or (name == "repeat" and isinstance(args[-1], ndarray))
    if name == "empty":
        return _empty(*args, **kwargs)
    result = _apply(implementation, args, kwargs)
    if name == "empty_like":
        return _empty(result.shape, result.dtype, "C" if result.flags.c_contiguous else "F")
    return result


def _empty(shape, dtype=float, order="C"):
    return ndarray(machine.allocate(shape, dtype, order))


def _signature_check(original):
    """Return a function that raises TypeError for the calls that `original` would refuse."""
    try:
        signature = inspect.signature(original)
    except ValueError:  # compiled code states its signature in the first line of its docstring
        line = (original.__doc__ or "").partition("\n")[0]
        try:
            parameters = ast.parse(f"def f({line.partition('(')[2].rpartition(')')[0]}): pass").body[0].args
        except SyntaxError:
            return lambda args, kwargs: None
        known = {parameter.arg for parameter in parameters.args + parameters.kwonlyargs}

        def check_keywords(args, kwargs):
            if unknown := set(kwargs) - known:
                raise TypeError(f"{line} got unexpected keywords {sorted(unknown)}")

        return check_keywords
    return lambda args, kwargs: signature.bind(*args, **kwargs)


def _apply(implementation, args, kwargs):
    with np.errstate(all="ignore"):
        result = implementation(*map(_operand, args), **{key: _operand(value) for key, value in kwargs.items()})
    out = kwargs.get("out")
    if out is None:
        return _wrap(result)
    machine.traffic.operations += 1
    return out[0] if isinstance(out, tuple) else out


def _operand(value):
    if isinstance(value, ndarray):
        return value.contents
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>: a host array was given to a device operation")
    if isinstance(value, list | tuple):
        return type(value)(map(_operand, value))
    return value


def _wrap(result):
    if isinstance(result, np.ndarray) and machine.holds(result):
        return ndarray(result)
    if isinstance(result, np.ndarray | np.generic | int | float):
        machine.traffic.operations += 1
        return upload(np.asarray(result))
    if isinstance(result, list | tuple):
        return (list if isinstance(result, list) else tuple)(map(_wrap, result))
    return result


def _index(key):
    """Translate an index. The trailing ellipsis makes one element a view, as it is in CuPy."""
    parts = key if isinstance(key, tuple) else (key,)
    for part in parts:
        if isinstance(part, np.ndarray | list):
            machine.traffic.bytes_to_device += np.asarray(part).nbytes
        if isinstance(part, ndarray | np.ndarray) and part.dtype == bool:
            machine.traffic.syncs += 1
    parts = tuple(part.contents if isinstance(part, ndarray) else part for part in parts)
    return parts if any(part is Ellipsis for part in parts) else (*parts, Ellipsis)


def _check_same_layout(device, host):
    if not isinstance(host, np.ndarray) or host.dtype != device.dtype or host.shape != device.shape:
        raise TypeError(f"expected a NumPy array of {device.dtype} and shape {device.shape}")


def _define_operators():
    arithmetic = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"}
    arithmetic |= {"mod": "remainder", "pow": "power", "lshift": "left_shift", "rshift": "right_shift"}
    arithmetic |= {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "matmul": "matmul"}
    comparisons = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
    comparisons |= {"eq": "equal", "ne": "not_equal"}
    for symbol, name in (arithmetic | comparisons).items():
        setattr(ndarray, f"__{symbol}__", lambda self, other, name=name: function(name)(self, other))
    for symbol, name in arithmetic.items():
        setattr(ndarray, f"__r{symbol}__", lambda self, other, name=name: function(name)(other, self))
        setattr(ndarray, f"__i{symbol}__", lambda self, other, name=name: function(name)(self, other, out=self))
    for unary in (operator.neg, operator.pos, operator.abs, operator.invert):
        setattr(ndarray, f"__{unary.__name__}__", lambda self, unary=unary: _apply(unary, (self,), {}))
    for convert in (bool, int, float):
        setattr(ndarray, f"__{convert.__name__}__", lambda self, convert=convert: convert(self.get()))


_define_operators()
