"""Replace functions of CuPy's compiled bindings to CUDA.

One Cython module calls another through the C function pointers in that module's ``__pyx_capi__``, which it copies when
it is imported. So the pointers must be replaced before the rest of CuPy is imported. That table is not public, which is
why the ``dev`` extra pins CuPy.
"""

import atexit
import ctypes
from functools import cache

from tests.cuda.emulator import interpreter

_signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)

# The letters of Py_BuildValue for the C types that the bindings use.
_FORMATS = {"int": "i", "unsigned int": "I", "float": "f", "intptr_t": "L", "size_t": "K", "PY_LONG_LONG": "L"}


def replace(module, name, function):
    """Make both Python and Cython callers of ``module.name`` call `function`, without optional arguments."""
    setattr(module, name, function)
    capsule = module.__pyx_capi__[name]
    result, _, parameters = _signature_of(capsule).decode().removesuffix(")").partition("(")
    kinds = parameters.partition("int __pyx_skip_dispatch")[0].split(",")
    formats = "".join(_format(kind.strip()) for kind in kinds if kind.strip() not in ("", "void"))
    returns = _format(result.strip())
    # CuPy declares a function that returns an int or a float `except? -1`, and one that returns a handle `except? 0`.
    entry = _library().bind_function(function, f"({formats})".encode(), returns.encode(), -(returns in "if"))
    if not entry:
        raise RuntimeError("raise MOST_BINDINGS in native/bindings.c")
    _set_pointer(capsule, entry)


def _format(kind):
    return "O" if kind.endswith("*") else "i" if kind.endswith("Kind") else _FORMATS[kind]


@cache
def _library():
    atexit.register(interpreter.library().close_bindings)
    return interpreter.library()
