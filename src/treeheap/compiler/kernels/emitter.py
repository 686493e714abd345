"""Builds the LLVM function of one kernel: its loops, memory accesses and vector arithmetic."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

type Register = Any  # an `ir.Value`; llvmlite has no type annotations

BYTE, SHORT, INT, WORD = map(ir.IntType, (8, 16, 32, 64))
FLOAT, POINTER = ir.FloatType(), ir.PointerType()
ELEMENT_TYPES = {"float32": FLOAT, "int64": WORD, "uint8": BYTE, "bool": BYTE}

MANTISSA_BITS, EXPONENT_BIAS = 23, 127
LN2_HIGH = 0.693359375  # has few bits, so that its product with an exponent is exact
MIN_EXP_INPUT, MAX_EXP_INPUT = -88.0, 89.0  # their powers of two have the bit patterns of 0 and infinity
EXP_COEFFICIENTS = [1 / math.factorial(power) for power in range(8)]
ATANH_COEFFICIENTS = [2 / power for power in range(1, 16, 2)]


class Emitter(ir.IRBuilder):
    """A builder for the body of a new function without a result, whose parameters are 64-bit words."""

    def __init__(self, name: str, parameter_count: int) -> None:
        signature = ir.FunctionType(ir.VoidType(), [WORD] * parameter_count)
        function = ir.Function(ir.Module(), signature, name)
        function.attributes.add("nounwind")
        super().__init__(function.append_basic_block())

    def emit_loop(
        self, stop: Register, step: int | Register, body: Callable[..., Any], *initial: Register
    ) -> Sequence[Register]:
        """Emit `values = body(index, *values)` for `range(0, stop, step)`, which must not be empty."""
        entry, loop = self.block, self.append_basic_block()
        self.branch(loop)
        self.position_at_end(loop)
        starts = WORD(0), *initial
        phis = [self.phi(start.type) for start in starts]
        values = body(*phis) or ()
        next_index = self.add(phis[0], WORD(step) if isinstance(step, int) else step)
        for phi, start, value in zip(phis, starts, (next_index, *values), strict=True):
            phi.add_incoming(start, entry)
            phi.add_incoming(value, self.block)
        end = self.append_basic_block()
        self.cbranch(self.icmp_signed("<", next_index, stop), loop, end)
        self.position_at_end(end)
        return values

    def advance(self, address: Register, count: int | Register, stride: int | Register) -> Register:
        """Return `address + count * stride`."""
        factors = (WORD(factor) if isinstance(factor, int) else factor for factor in (count, stride))
        return self.add(address, self.mul(*factors))

    def select_minimum(self, first: Register, second: Register) -> Register:
        """Return the smaller of two signed integers."""
        return self.select(self.icmp_signed("<", first, second), first, second)

    def read(self, address: Register, value_type: ir.Type) -> Register:
        return self.load(self.inttoptr(address, POINTER), typ=value_type, align=1)

    def read_word(self, address: Register, index: int | Register) -> Register:
        return self.read(self.advance(address, index, 8), WORD)

    def write(self, address: Register, value: Register) -> None:
        self.store(value, self.inttoptr(address, POINTER), align=1)

    def broadcast(self, scalar: Register, lanes: int) -> Register:
        empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
        return self.select_lanes(self.insert_element(empty, scalar, INT(0)), [0] * lanes)

    def select_lanes(self, vector: Register, indices: Sequence[int]) -> Register:
        return self.shuffle_vector(vector, vector, ir.VectorType(INT, len(indices))(list(indices)))

    def call_intrinsic(self, name: str, result_type: ir.Type, *arguments: Register) -> Register:
        signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
        return self.call(
            self.module.globals.get(name) or ir.Function(self.module, signature, name), arguments
        )

    def apply_operator(self, operator: str, *arguments: Register) -> Register:
        """Apply an elementwise operator, named as in ONNX, to vectors of one length."""
        x = arguments[0]
        is_float = x.type.element == FLOAT
        compare = self.fcmp_ordered if is_float else self.icmp_signed
        match operator, is_float:
            case "Add" | "Sub" | "Mul" | "Div", True:
                return getattr(self, f"f{operator.lower()}")(*arguments)
            case "Add" | "Sub" | "Mul", False:
                return getattr(self, operator.lower())(*arguments)
            case "Mod", False:  # the divisor is positive, and so is the result
                remainder = self.srem(*arguments)
                is_negative = compare("<", remainder, _fill(x, 0))
                return self.select(is_negative, self.add(remainder, arguments[1]), remainder)
            case "And" | "BitwiseAnd", False:
                return self.and_(*arguments)
            case "Max" | "Min", _:
                return self.select(compare(">" if operator == "Max" else "<", *arguments), *arguments)
            case "Equal" | "Less" | "Greater", _:
                symbol = {"Equal": "==", "Less": "<", "Greater": ">"}[operator]
                return self.zext(compare(symbol, *arguments), _retype(x, BYTE))
            case "Where", False:
                return self.select(compare("!=", x, _fill(x, 0)), *arguments[1:])
            case "Not", False:
                return self.xor(x, _fill(x, 1))
            case "ToFloat", False:
                return (self.uitofp if x.type.element == BYTE else self.sitofp)(x, _retype(x, FLOAT))
            case "ToInteger", False:
                return self.zext(x, _retype(x, WORD))
            case "ToInteger", True:  # the plain conversion of NaN is undefined, and this may be an index
                name = f"llvm.fptosi.sat.v{x.type.count}i64.v{x.type.count}f32"
                return self.call_intrinsic(name, _retype(x, WORD), x)
            case "ToByte", True:
                clamped = self.apply_operator(
                    "Min", self.apply_operator("Max", x, _fill(x, 0)), _fill(x, 255)
                )
                return self.trunc(self.fptosi(clamped, _retype(x, INT)), _retype(x, BYTE))
            case "Square", True:
                return self.fmul(x, x)
            case "Sqrt", True:
                return self._call_math("sqrt", x)
            case "Round", True:
                return self._call_math("rint", x)
            case "Exp", True:
                return self._compute_exp(x)
            case "Log", True:
                return self._compute_log(x)
        raise AssertionError(f"{operator} has no kernel for {x.type}")

    def _call_math(self, name: str, *arguments: Register) -> Register:
        vector_type = arguments[0].type
        return self.call_intrinsic(f"llvm.{name}.v{vector_type.count}f32", vector_type, *arguments)

    def _evaluate_polynomial(self, coefficients: Sequence[float], x: Register) -> Register:
        result = _fill(x, coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = self._call_math("fma", result, x, _fill(x, coefficient))
        return result

    def _compute_exp(self, x: Register) -> Register:
        """exp(x) = 2^n exp(x - n ln 2). `llvm.exp` would call the C library once for each lane."""
        x = self.apply_operator("Max", _fill(x, MIN_EXP_INPUT), x)
        x = self.apply_operator("Min", _fill(x, MAX_EXP_INPUT), x)
        exponent = self._call_math("rint", self.fmul(x, _fill(x, 1 / math.log(2))))
        for part in (LN2_HIGH, math.log(2) - LN2_HIGH):
            x = self._call_math("fma", exponent, _fill(x, -part), x)
        bits = self.fptosi(exponent, _retype(x, INT))
        bits = self.shl(self.add(bits, _fill(bits, EXPONENT_BIAS)), _fill(bits, MANTISSA_BITS))
        return self.fmul(self._evaluate_polynomial(EXP_COEFFICIENTS, x), self.bitcast(bits, x.type))

    def _compute_log(self, x: Register) -> Register:
        """log(2^n m) = n ln 2 + 2 atanh((m - 1) / (m + 1)), for a positive, finite and normal `x`."""
        bits = self.bitcast(x, _retype(x, INT))
        shift = _fill(bits, MANTISSA_BITS)
        exponent = self.sub(self.lshr(bits, shift), _fill(bits, EXPONENT_BIAS))
        mantissa = self.bitcast(self.sub(bits, self.shl(exponent, shift)), x.type)
        ratio = self.fdiv(self.fsub(mantissa, _fill(x, 1)), self.fadd(mantissa, _fill(x, 1)))
        series = self.fmul(ratio, self._evaluate_polynomial(ATANH_COEFFICIENTS, self.fmul(ratio, ratio)))
        return self._call_math("fma", self.sitofp(exponent, x.type), _fill(x, math.log(2)), series)


def _fill(like: Register, value: float) -> Register:
    return like.type([value] * like.type.count)


def _retype(like: Register, element_type: ir.Type) -> ir.VectorType:
    return ir.VectorType(element_type, like.type.count)
