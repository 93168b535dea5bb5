"""Vectors of 64 values for Numba kernels. LLVM maps them to the registers that the processor has.

Left to itself, Numba vectorises only long loops, and a job's hundred rows make short ones.
Nothing here checks bounds. Numba's disk cache does not notice edits to this file: touch its users.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils as _untyped
from numba.extending import intrinsic, models, register_model

cgutils: Any = _untyped

LANES = 64
PAGE = 32  # `look_up` reads its table in pages of this many values
_REGISTER = 16  # floats in an AVX-512 register
_INT = ir.IntType(32)
_PERMUTE = "llvm.x86.avx512.vpermi2var.ps.512"


class Vector(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


@register_model(Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lanes = ir.VectorType(manager.lookup(vector.element).get_value_type(), LANES)
        super().__init__(manager, vector, lanes)  # type: ignore[no-untyped-call]


def _operation(define: Callable[..., Any]) -> Callable[..., Any]:
    """`define` takes the arguments' types, and returns a signature and the code that emits the operation."""
    compiled: Callable[..., Any] = intrinsic(define)
    return compiled


@_operation
def load(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _read(builder, _address(context, builder, array, *values), LANES)

    return Vector(array.dtype)(array, types.intp), emit


@_operation
def load_some(_: Any, array: Any, start: Any, count: Any) -> Any:
    """Of float32, where the array may end after `count`. The other lanes are zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), LANES)
        numbers = ir.VectorType(_INT, LANES)(list(range(LANES)))
        wanted = builder.icmp_signed("<", numbers, _repeat(builder, values[2], LANES))
        arguments = [_address(context, builder, array, *values[:2]), _INT(4), wanted, floats(None)]
        return _call(builder, f"llvm.masked.load.v{LANES}f32.p0", floats, arguments)

    return Vector(types.float32)(array, types.intp, types.int32), emit


@_operation
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Integers are cut to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = context.get_value_type(Vector(array.dtype))
        address = builder.bitcast(_address(context, builder, array, *values[:2]), stored.as_pointer())
        builder.store(builder.trunc(values[2], stored), address, align=1)

    return types.void(array, types.intp, vector), emit


@_operation
def spread(_: Any, value: Any) -> Any:
    return Vector(value)(value), lambda context, builder, signature, values: _repeat(
        builder, values[0], LANES
    )


@_operation
def spread_bytes(_: Any, word: Any) -> Any:
    """From a 32-bit word of four equal bytes, which spreads as it loads. A lone byte costs a shuffle."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(_repeat(builder, values[0], LANES // 4), ir.VectorType(ir.IntType(8), LANES))

    return Vector(types.uint8)(types.uint32), emit


@_operation
def add(_: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(*values) if first.element == types.float32 else builder.add(*values)

    return first(first, first), emit


def _choice(comparison: str) -> Callable[..., Any]:
    def where(_: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = builder.fcmp_ordered if first.element == types.float32 else builder.icmp_unsigned
            return builder.select(compare(comparison, *values[:2]), *values[2:])

        return then(first, first, then, then), emit

    return _operation(where)


where_less = _choice("<")
where_equal = _choice("==")


@_operation
def look_up(_: Any, table: Any, start: Any, size: Any, places: Any) -> Any:
    """table[start + place] for each place, all below `size`. The float32 table must end on a whole page."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, table, *values[:2])
        wide = builder.zext(values[3], ir.VectorType(_INT, LANES))
        if "+avx512f" in context.codegen().magic_tuple()[2].split(","):
            return _permute_pages(builder, address, values[2], wide)
        found = ir.Constant(ir.VectorType(ir.FloatType(), LANES), None)
        for lane in map(_INT, range(LANES)):
            value = builder.load(builder.gep(address, [builder.extract_element(wide, lane)]))
            found = builder.insert_element(found, value, lane)
        return found

    return Vector(types.float32)(table, types.intp, types.int32, places), emit


def _permute_pages(builder: Any, address: Any, size: Any, places: Any) -> Any:
    """One AVX-512 instruction picks from a page held in two registers, far quicker than from memory."""
    quarters = [_lanes(builder, places, places, first, _REGISTER) for first in range(0, LANES, _REGISTER)]

    def from_page(page: Any) -> Any:
        low, high = (_read(builder, builder.gep(page, [_INT(half)]), _REGISTER) for half in (0, _REGISTER))
        a, b, c, d = (_call(builder, _PERMUTE, low.type, [low, quarter, high]) for quarter in quarters)
        return _lanes(
            builder, _lanes(builder, a, b, 0, LANES // 2), _lanes(builder, c, d, 0, LANES // 2), 0, LANES
        )

    found = cgutils.alloca_once_value(builder, from_page(address))
    with cgutils.for_range_slice(builder, _INT(PAGE), size, _INT(PAGE), intp=_INT) as (first, _):
        reached = builder.icmp_signed(">=", places, _repeat(builder, first, LANES))
        builder.store(
            builder.select(reached, from_page(builder.gep(address, [first])), builder.load(found)), found
        )
    return builder.load(found)


def _call(builder: Any, name: str, returns: Any, arguments: list[Any]) -> Any:
    shape = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [start])


def _read(builder: Any, address: Any, count: int) -> Any:
    vector = ir.VectorType(address.type.pointee, count)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def _repeat(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, _INT(0))
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, count), None))


def _lanes(builder: Any, left: Any, right: Any, first: int, count: int) -> Any:
    """A run of lanes from two vectors laid end to end."""
    return builder.shuffle_vector(left, right, ir.VectorType(_INT, count)(list(range(first, first + count))))
