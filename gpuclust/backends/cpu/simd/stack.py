"""Small scratch for kernels, which cannot allocate."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

STACK = 160


@intrinsic
def new_stack(_: Any, like: Any) -> Any:
    """Room for STACK values of this one's type, for as long as the calling function runs."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        room = cgutils.alloca_once(builder, context.get_value_type(like), size=STACK)
        return builder.bitcast(room, context.get_value_type(types.CPointer(like)))

    return types.CPointer(like)(like), generate
