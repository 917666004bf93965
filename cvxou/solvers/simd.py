"""Sixteen floats at a time, for kernels.

The row solver's loops are short, and the checks and remainders with which LLVM vectorises a loop cost more
than its arithmetic. With these four operations a sum stays in registers. LLVM fits them to any processor.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from cvxou.checks import Array

intrinsic: Any = extending.intrinsic

LANES = 16
LINE = 8
"""The floats in a cache line."""
VECTOR = ir.VectorType(ir.DoubleType(), LANES)


def aligned(rows: int, columns: int) -> Array:
    """An empty matrix of this shape or a little wider, each of whose rows starts on a cache line."""
    size = rows * (columns + -columns % LINE)
    memory = np.empty(size + LINE)
    return memory[-memory.ctypes.data // memory.itemsize % LINE :][:size].reshape(rows, -1)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], matrix, arguments[1:3])
    return builder.bitcast(pointer, VECTOR.as_pointer())


@intrinsic
def zeros(_: Any) -> Any:
    return Lanes()(), lambda *_: ir.Constant(VECTOR, None)


@intrinsic
def load(_: Any, matrix: Any, i: Any, j: Any) -> Any:
    """matrix[i, j : j + LANES], with no check of the bounds."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return Lanes()(matrix, types.intp, types.intp), code


@intrinsic
def store(_: Any, matrix: Any, i: Any, j: Any, lanes: Any) -> Any:
    """matrix[i, j : j + LANES] = lanes, with no check of the bounds."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=8)

    return types.void(matrix, types.intp, types.intp, lanes), code


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, lanes: Any) -> Any:
    """total + scale * lanes."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        scales = builder.insert_element(ir.Constant(VECTOR, None), arguments[1], ir.IntType(32)(0))
        product = builder.fmul(
            builder.shuffle_vector(scales, scales, first), arguments[2], flags=["contract"]
        )
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, types.float64, lanes), code
