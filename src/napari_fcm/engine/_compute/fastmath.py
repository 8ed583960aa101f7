"""float32 exponentials and logarithms that LLVM can vectorise, accurate to a few parts in 10⁷.

numba's own functions call the C library for each element, so a loop that uses them is not vectorised.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import kernel

f32 = np.float32
# A signed index may be negative, and the test for that keeps a loop from being vectorised.
u64 = np.uint64
# numba compiles a kernel again for each literal integer that it is passed, unless the literal is cast.
i64 = cast(Callable[[int], int], np.int64)


def _float32_intrinsic(name: str) -> Callable[[Any, Any], np.float32]:
    def declare(typing_context: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            real = arguments[0].type
            function = builder.module.declare_intrinsic(name, [real], ir.FunctionType(real, [real, real]))
            return builder.call(function, arguments, fastmath=("nnan", "nsz"))

        return types.float32(types.float32, types.float32), generate

    return cast(Any, intrinsic(declare))


# For ``x[i] = min(x[i], ...)``. LLVM turns the built-in into a masked store, five times slower on AMD
# processors.
fmin, fmax = _float32_intrinsic("llvm.minnum"), _float32_intrinsic("llvm.maxnum")


def _stack_floats(typing_context: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, ir.FloatType(), size=count.literal_value)

    return types.CPointer(types.float32)(count), generate


# A constant number of floats on the stack. LLVM knows that they overlap no array, so it can vectorise a loop
# that writes to them and reads many arrays. Bounds checks do not cover them.
stack_floats: Callable[[int], Any] = cast(Any, intrinsic(prefer_literal=True)(_stack_floats))


@kernel
def exp2(x: np.float32) -> np.float32:
    """2**x, with x clipped to ±120."""
    x = min(max(x, f32(-120)), f32(120))
    whole = np.floor(x + f32(0.5))
    t = x - whole
    series = f32(1.3400432e-3) + t * f32(1.5461447e-4)
    series = f32(5.5503272e-2) + t * (f32(9.6180568e-3) + t * series)
    series = f32(1) + t * (f32(0.69314721) + t * (f32(0.24022651) + t * series))
    return series * np.int32((whole + f32(127)) * f32(2**23)).view(f32)


@kernel
def log2(x: np.float32) -> np.float32:
    """The base-2 logarithm of x > 0; 0 gives -127."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
    mantissa = np.int32(bits - np.int32(exponent << 23)).view(f32)  # Between √½ and √2.
    t = (mantissa - f32(1)) / (mantissa + f32(1))
    t2 = t * t
    return f32(exponent) + t * (
        f32(2.8853901) + t2 * (f32(0.9618007) + t2 * (f32(0.5765846) + t2 * f32(0.4342560)))
    )


@kernel
def exp(x: np.float32) -> np.float32:
    return exp2(x * f32(1.4426950409))


@kernel
def log(x: np.float32) -> np.float32:
    return log2(x) * f32(0.6931471806)


@kernel
def raise_to(values: np.ndarray, exponent: float) -> None:
    """``values **= exponent``, for non-negative values."""
    if exponent == 2:
        for i in range(values.size):
            values[i] *= values[i]
    elif exponent == 1.5:
        for i in range(values.size):
            values[i] *= np.sqrt(values[i])
    elif exponent != 1:
        power = f32(exponent)
        for i in range(values.size):
            values[i] = exp2(power * log2(values[i]))
