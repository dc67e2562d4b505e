"""Words through which kernels on different threads signal to each other. Arrays are int64, indexed as if flat."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.lanes import F64, Lanes, data

_X86 = platform.machine().lower() in ("x86_64", "amd64")


@intrinsic
def signal(_: Any, words: Any, index: Any, value: Any) -> Any:
    """Store a word. A thread that `observe`s it also sees all that this thread wrote before."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        word = builder.gep(data(context, builder, words, arguments[0]), [arguments[1]])
        builder.store_atomic(arguments[2], word, "release", 8)

    return types.none(words, types.int64, types.int64), generate


@intrinsic
def observe(_: Any, words: Any, index: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.load_atomic(
            builder.gep(data(context, builder, words, arguments[0]), [arguments[1]]), "acquire", 8
        )

    return types.int64(words, types.int64), generate


@intrinsic
def claim(_: Any, words: Any, index: Any, ticket: Any) -> Any:
    """Raise a word to `ticket` if it is one less. Only one thread can, and it gets True."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        word = builder.gep(data(context, builder, words, arguments[0]), [arguments[1]])
        before = builder.sub(arguments[2], arguments[2].type(1))
        return builder.extract_value(builder.cmpxchg(word, before, arguments[2], "acq_rel", "acquire"), 1)

    return types.boolean(words, types.int64, types.int64), generate


@intrinsic
def pause(_: Any) -> Any:
    """Idle for some tens of nanoseconds, in a loop that waits for a signal."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        if _X86:
            Lanes(builder, F64, 1).call("llvm.x86.sse2.pause", ir.VoidType(), [])
        elif platform.machine().lower() in ("aarch64", "arm64"):
            Lanes(builder, F64, 1).call("llvm.aarch64.isb", ir.VoidType(), [ir.IntType(32)(15)])

    return types.none(), generate
