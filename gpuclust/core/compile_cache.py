"""Compiled kernels on disk.

Numba's own cache keeps an index for each function and numbers the data files without a lock, so two processes can
leave one signature's code under another's name. It also notices only edits to the function's own file. Here a file is
named after everything that its code depends on, appears whole or not at all, and carries a checksum. Processes that
race write the same thing, and a file that is damaged or cannot be written costs one compile.

This is the only module that uses private parts of Numba's dispatcher. `pyproject.toml` bounds Numba's version for it.
"""

import gc
import hashlib
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[1]
# Compiled code takes nothing from `inputs`.
_IMPORT = re.compile(rb"^from gpuclust(?!\.inputs)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = 16


def attach(dispatcher: Any) -> None:
    """Make a Numba dispatcher load what it can from the cache, and save what it compiles."""
    dispatcher._cache = kept = _Cache(dispatcher.py_func, dispatcher.targetctx)
    dispatcher.compile = partial(kept.compile, dispatcher.compile)


def sources(path: Path) -> set[Path]:
    """A file and those of this package that it imports, directly or not. Its kernels are cached under them all."""
    found, waiting = set(), {path}
    while waiting:
        found |= waiting
        waiting = {other for file in waiting for other in _read(file)[1]} - found
    return found


def folders() -> Iterator[Path]:
    """Where kernels may be kept. They are saved in the first that can be written to."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, "gpuclust")
    else:
        yield _PACKAGE / "__pycache__"
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpuclust")


@cache
def _read(path: Path) -> tuple[bytes, set[Path]]:
    """A file's checksum, and the files of this package that it imports."""
    text, imported = path.read_bytes(), set()
    for module, names in _IMPORT.findall(text):
        home = _PACKAGE.joinpath(*module.decode().split("."))
        for name in re.findall(r"(\w+)(?: as \w+)?", names.decode()):
            files = home.with_suffix(".py"), home / f"{name}.py", home / name / "__init__.py", home / "__init__.py"
            imported.add(next(file for file in files if _is_file(file)))
    return _checksum(text), imported


_is_file = cache(os.path.isfile)


@cache
def _sources_checksum(path: Path) -> bytes:
    return _checksum(b"".join(sorted(_read(file)[0] for file in sources(path))))


def _checksum(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_CHECKSUM_BYTES).digest()


class _Cache(NullCache):
    def __init__(self, function: Callable, context: Any) -> None:
        self._function, self._qualname, self._context = function, function.__qualname__, context

    def _key(self, signature: Any) -> str:
        code = self._function.__code__
        tools = sys.version, numba.__version__, llvmlite.__version__, self._context.codegen().magic_tuple()
        settings = numba.config.OPT, numba.config.BOUNDSCHECK
        parts = _sources_checksum(Path(code.co_filename)), code.co_firstlineno, self._qualname, signature
        return _checksum(repr((tools, settings, parts)).encode()).hex()

    def _file_name(self, signature: Any) -> str:
        return f"{self._function.__name__.strip('<>')}-{self._key(signature)}.nbc"

    def compile(self, compile_for: Callable, signature: Any) -> Any:
        """Numba's symbols tell record types apart only within one process, so the key goes into the symbol too.

        Compiling makes so many objects that looking for garbage among them takes a tenth of its time.
        """
        with global_compiler_lock:
            collecting = gc.isenabled()
            gc.disable()
            self._function.__qualname__ = f"{self._qualname}_{self._key(signature)}"
            try:
                return compile_for(signature)
            finally:
                self._function.__qualname__ = self._qualname
                if collecting:
                    gc.enable()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import and register all that it can compile, which takes far longer than loading."""
        name = self._file_name(sig)
        for folder in folders():
            with suppress(OSError):
                data = (folder / name).read_bytes()
                if data[:_CHECKSUM_BYTES] == _checksum(name.encode() + data[_CHECKSUM_BYTES:]):
                    rtsys.initialize(target_context)
                    return CompileResult._rebuild(target_context, *pickle.loads(data[_CHECKSUM_BYTES:]))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # it holds addresses of this process
            return
        name, data = self._file_name(sig), serialize.dumps(cres._reduce())
        for folder in folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    Path(scratch, name).write_bytes(_checksum(name.encode() + data) + data)
                    os.replace(Path(scratch, name), folder / name)
                return
