"""Assemble a translation unit from ``kernels/`` and read the signatures of its kernels.

Nothing here needs CuPy. The parser understands the plain style that the kernels keep to: one declarator for each
parameter or struct field, and the scalar types of `SCALARS`.
"""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

SCALARS: dict[str, np.dtype] = {
    "bool": np.dtype(np.bool_),
    "u8": np.dtype(np.uint8),
    "int": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
    "i64": np.dtype(np.int64),
    "u64": np.dtype(np.uint64),
    "f16": np.dtype(np.float16),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
ADDRESS = np.dtype(np.uint64)

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_COMMENT = re.compile(r"//.*")
_KERNEL = re.compile(r'extern "C" __global__ void\s+__launch_bounds__\(\s*(\w+)[^)]*\)\s*(\w+)\(([^)]*)\)')
_DECLARATOR = re.compile(r"(?:const\s+)?(\w+)\s*(\*?)\s*(?:__restrict__\s+)?\b(\w+)(?:\[(\w+)\])?")


class Parameter(NamedTuple):
    """A kernel parameter or a field of one: a scalar, a fixed array, a pointer, or a struct passed by value."""

    name: str
    kind: str  # the C++ type, without const or *
    dtype: np.dtype
    is_pointer: bool = False
    fields: tuple["Parameter", ...] = ()

    @property
    def storage(self) -> np.dtype:
        """The layout of the bytes that the kernel receives."""
        return ADDRESS if self.is_pointer else self.dtype


class Signature(NamedTuple):
    """What a kernel takes, and the block size that it is written for."""

    parameters: tuple[Parameter, ...]
    threads: int

    @property
    def cooperative(self) -> bool:
        """Whether the kernel synchronises its whole grid, and so needs all its blocks resident at once."""
        return any(parameter.kind == "GridBarrier" for parameter in self.parameters)


@cache
def read(file: str) -> str:
    return files("gpuclust.kernels").joinpath(file).read_text(encoding="utf-8")


def assemble(file: str, prelude: str = "") -> str:
    """Return ``common.cuh``, `prelude` and `file` as one text, with each included header inlined once.

    CuPy keys its disk cache on this text alone, so a header left to the compiler could go stale.
    """
    seen: set[str] = set()

    def inline(match: re.Match[str]) -> str:
        if match[1] in seen:
            return ""
        seen.add(match[1])
        return _INCLUDE.sub(inline, read(match[1]))

    return _INCLUDE.sub(inline, f'#include "common.cuh"\n{prelude}\n#include "{file}"\n')


def signatures(source: str) -> dict[str, Signature]:
    """Return the signature of every kernel in an assembled `source`, by name."""
    code = _COMMENT.sub("", source)
    kernels = _KERNEL.findall(code)
    if len(kernels) != code.count("__global__"):
        raise SyntaxError('declare each kernel as: extern "C" __global__ void __launch_bounds__(THREADS) name(...)')
    return {
        name: Signature(_parameters(declarators.split(","), code), constant(code, threads))
        for threads, name, declarators in kernels
    }


def constant(source: str, name: str) -> int:
    """Return the value of an integer literal, or of a ``constexpr int`` that `source` sets to one."""
    if name.isdigit():
        return int(name)
    match = re.search(rf"constexpr int {name} = (\w+);", source)
    if match is None:
        raise SyntaxError(f"{name} is not a constexpr int set to a literal")
    return constant(source, match[1])


def _parameters(declarators: list[str], code: str) -> tuple[Parameter, ...]:
    return tuple(_parameter(text.strip(), code) for text in declarators if text.strip())


def _parameter(declarator: str, code: str) -> Parameter:
    match = _DECLARATOR.fullmatch(declarator)
    if match is None:
        raise SyntaxError(f"cannot read the declaration {declarator!r}")
    kind, star, name, length = match.groups()
    if kind not in SCALARS and (alias := re.search(rf"^using {kind} = ([\w *]+);", code, re.MULTILINE)):
        return _parameter(re.sub(rf"\b{kind}\b", alias[1], declarator), code)
    if kind in SCALARS:
        dtype = np.dtype((SCALARS[kind], (constant(code, length),))) if length else SCALARS[kind]
        return Parameter(name, kind, dtype, is_pointer=bool(star))
    struct = re.search(rf"^struct {kind} \{{([^{{}}]*)\}};", code, re.MULTILINE)
    if struct is None or star or length:
        raise SyntaxError(f"{declarator!r} is not a scalar, a pointer to scalars or a struct of those")
    fields = _parameters(struct[1].split(";"), code)
    layout = np.dtype([(field.name, field.storage) for field in fields], align=True)
    return Parameter(name, kind, layout, fields=fields)
