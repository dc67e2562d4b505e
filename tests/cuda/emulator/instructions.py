"""What each PTX instruction becomes in the interpreter.

Most become one instruction of ``native/arithmetic.c``, whose name is the opcode's parts joined by underscores. It
leaves out the parts that change nothing here, writes the types ``bN`` as ``uN``, and writes ``f32`` under ``.ftz`` as
``ftz32``. So ``add.rn.ftz.f32`` is ``add_ftz32``, and one line of C adds a new instruction of that kind. The others
have a function below, in the table `SPECIAL`. A name that the interpreter lacks is an `UnknownPtxError`.
"""

import re
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from tests.cuda.emulator.ptx import UnknownPtxError, split


class Space(IntEnum):
    """As in ``native/memory.c``. Generic and constant addresses go as global ones."""

    GLOBAL = 0
    SHARED = 1
    LOCAL = 2
    PARAMETER = 3


SPACE_SHIFT = 60
SPACES = {
    "global": Space.GLOBAL,
    "const": Space.GLOBAL,
    "shared": Space.SHARED,
    "local": Space.LOCAL,
    "param": Space.PARAMETER,
}
ROUNDINGS = ("rn", "rz", "rm", "rp")
UNSIGNED_COMPARISONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}

# One thread runs at a time on coherent memory, so scopes, orderings and cache hints change nothing.
_WITHOUT_EFFECT = re.compile(
    r"rn|ftz|approx|full|sync|aligned|volatile|weak|relaxed|acquire|release|acq_rel|cta|gpu|sys"
    r"|nc|ca|cg|cs|lu|cv|wb|wt|L[12]::\w+"
)
_TYPE = re.compile(r"[usbf](8|16|32|64)|pred")


class Opcode(NamedTuple):
    """``mul.wide.s32`` has the name ``mul``, the modifier ``wide`` and the type ``s32``."""

    name: str
    modifiers: tuple[str, ...]
    types: tuple[str, ...]
    rounding: int  # an index of ROUNDINGS
    space: Space

    @property
    def spelling(self):
        return "_".join((self.name, *self.modifiers, *self.types))

    def without(self, *modifiers):
        return self._replace(modifiers=tuple(each for each in self.modifiers if each not in modifiers))


@cache
def parse_opcode(text):
    name, *parts = text.replace("::cta", "").split(".")
    modifiers, types, rounding, space = [], [], 0, Space.GLOBAL
    for part in parts:
        if _TYPE.fullmatch(part):
            types.append("ftz32" if part == "f32" and "ftz" in parts else part.replace("b", "u"))
        elif part in SPACES:
            space = SPACES[part]
        elif part in ROUNDINGS:
            rounding = ROUNDINGS.index(part)
        elif not _WITHOUT_EFFECT.fullmatch(part):
            modifiers.append(part)
    return Opcode(name, tuple(modifiers), tuple(types), rounding, space)


def add(program, text, operands):
    """Add one PTX instruction to `program`, an `Assembler`."""
    opcode = parse_opcode(text)
    build = SPECIAL.get(opcode.name, _plain)
    if opcode.rounding:
        with _rounding(program, opcode.rounding):
            build(program, opcode, *operands)
    else:
        build(program, opcode, *operands)


@contextmanager
def _rounding(program, mode):
    program.emit("set_rounding", mode)
    yield
    program.emit("set_rounding", 0)


def _plain(program, opcode, *operands):
    program.emit(opcode.spelling, *map(program.operand, operands))


def _vector(text):
    return split(text[1:-1]) if text[0] == "{" else [text]


def _bits(kind):
    return int(kind.removeprefix("ftz").lstrip("usf"))


def _is_float(kind):
    return kind[0] == "f"


def _as_bits(kind):
    """The type to move a value as. Signed integers keep theirs, since they are extended differently."""
    return f"u{_bits(kind)}" if _is_float(kind) else kind


# ---- Registers ----


def _move(program, opcode, result, value):
    (kind,), results, values = opcode.types, _vector(result), _vector(value)
    if len(values) > 1:
        program.emit("mov_u64", program.operand(result), _packed(program, values, _bits(kind)))
    elif len(results) > 1:
        for position, part in enumerate(results):  # each keeps higher bits too, which no instruction reads
            shift = program.constant(position * _bits(kind) // len(results))
            program.emit("shr_u64", program.operand(part), program.operand(value), shift)
    else:
        _plain(program, opcode._replace(types=(_as_bits(kind),)), result, value)


def _packed(program, parts, bits):
    if len(parts) == 1:
        return program.operand(parts[0])
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    return program.computed(f"pack_u{bits // 2}", *(_packed(program, half, bits // 2) for half in halves))


def _select(program, opcode, *operands):
    program.emit("selp", *map(program.operand, operands))


def _convert(program, opcode, result, value):
    (to, source), result, value = opcode.types, program.operand(result), program.operand(value)
    if not _is_float(source):
        if opcode.modifiers:
            raise UnknownPtxError("the interpreter does not saturate integers")
        if not _is_float(to) and (_bits(to) <= _bits(source) or _bits(to) == 64):
            program.emit(f"mov_{to if _bits(to) <= _bits(source) else source}", result, value)
            return
        extended = program.computed(f"mov_{source}", value)
        program.emit(f"cvt_{to}_{source[0]}64" if _is_float(to) else f"mov_{to}", result, extended)
        return
    value = program.computed(f"cvt_f64_{source}", value)
    for step in (opcode if _is_float(to) else opcode.without("sat")).modifiers:  # rounding to an integer, saturation
        value = program.computed(f"{step}_f64", value)
    for_nan = 1 << _bits(to) - 1 if 64 in (_bits(source), _bits(to)) else 0
    program.emit(f"cvt_{to}_f64", result, value, program.constant(for_nan))


def _comparison(program, opcode, result, a, b, other=None):
    """Put a comparison, combined with the predicate `other` if there is one, in the operand `result`."""
    relation, *combination = opcode.modifiers
    name = f"setp_{UNSIGNED_COMPARISONS.get(relation, relation)}_{opcode.types[-1]}"
    if combination:
        holds = program.computed(name, program.operand(a), program.operand(b))
        program.emit(f"{combination[0]}_pred", result, holds, program.operand(other))
    else:
        program.emit(name, result, program.operand(a), program.operand(b))


def _set_predicate(program, opcode, result, *inputs):
    _comparison(program, opcode, program.operand(result), *inputs)


def _set(program, opcode, result, *inputs):
    holds, true = program.new_register(), 0x3F800000 if _is_float(opcode.types[0]) else 0xFFFFFFFF
    _comparison(program, opcode, holds, *inputs)
    program.emit("selp", program.operand(result), program.constant(true), program.constant(0), holds)


def _sum(program, opcode, result, *inputs):
    """Additions, subtractions and multiply-adds. Those ending in c take a carry, and those with .cc give one."""
    takes, gives = opcode.name.endswith("c"), "cc" in opcode.modifiers
    if not (takes or gives):
        _plain(program, opcode, result, *inputs)
        return
    (kind,), terms = opcode.types, list(map(program.operand, inputs))
    if opcode.name.startswith("mad"):
        terms[:2] = [program.computed(opcode.without("cc")._replace(name="mul").spelling, *terms[:2])]
    name = f"{'subc' if opcode.name.startswith('sub') else 'addc'}_u{_bits(kind)}"
    terms.append(program.carry if takes else program.constant(0))
    total = program.computed(name, *terms)
    if gives:
        program.emit(f"carry_{name}", program.carry, *terms)
    program.emit("mov_u64", program.operand(result), total)


# ---- Memory ----


def _address(program, opcode, text):
    """The operands BASE, OFFSET and SPACE of ``native/memory.c``."""
    base, _, offset = text[1:-1].replace(" ", "").partition("+")
    variable = program.variable(base)
    space, operand = variable or (opcode.space, program.operand(base))
    return operand, int(offset or "0", 0), space


def _transfer(program, opcode, name, address, values):
    if opcode.without("v2", "v4").modifiers:
        raise UnknownPtxError(f"the interpreter has no {opcode.spelling}")
    values = list(map(program.operand, _vector(values)))
    program.emit(name, *_address(program, opcode, address), len(values), *values)


def _load(program, opcode, results, address):
    (kind,) = opcode.types
    _transfer(program, opcode, f"ld_{'u64' if kind == 's64' else _as_bits(kind)}", address, results)


def _store(program, opcode, address, values):
    (kind,) = opcode.types
    _transfer(program, opcode, f"st_u{_bits(kind)}", address, values)


def _atomic(program, opcode, result, address, *inputs):
    operands = *_address(program, opcode, address), 1, *map(program.operand, (result, *inputs))
    program.emit(opcode._replace(name="atom").spelling, *operands)


def _reduce_in_memory(program, opcode, address, value):
    _atomic(program, opcode, "_", address, value)


def _convert_address(program, opcode, result, address):
    window = program.constant(opcode.space << SPACE_SHIFT)
    name = "sub_u64" if "to" in opcode.modifiers else "add_u64"
    program.emit(name, program.operand(result), program.operand(address), window)


def _fence(program, opcode):
    """Memory is coherent here."""


# ---- Control flow. The assembler handles `bra` itself. ----


def _indexed_branch(program, opcode, index, table):
    for number, label in enumerate(program.scope.tables[table]):
        chosen = program.computed("setp_eq_u32", program.operand(index), program.constant(number))
        program.jump(program.scope.labels[label], chosen)
    program.emit("trap")


def _call(program, opcode, *operands):
    (name,) = (text for text in operands if text[0] != "(")
    if name == "__assertfail":
        program.emit("trap")
    else:
        program.call(name, [variable for text in operands if text[0] == "(" for variable in split(text[1:-1])])


def _return(program, opcode):
    program.jump(program.scope.end)


def _sleep(program, opcode, nanoseconds):
    program.emit("sleep")


def _barrier(program, opcode, *operands):
    match opcode.modifiers, operands:
        case ("warp",), (mask,):
            _together(program, mask, "sync_warp")
        case (), ("0",):
            program.emit("meet_block", program.constant(0))
        case ("red", "popc"), (result, "0", predicate):
            program.emit("meet_block", program.operand(predicate))
            program.emit("block_votes", program.operand(result))
        case ("red", "or" | "and" as kind), (result, "0", predicate):
            vote = program.operand(predicate)
            program.emit("meet_block", vote if kind == "or" else program.computed("not_pred", vote))
            test = "setp_ne_u32" if kind == "or" else "setp_eq_u32"
            program.emit(test, program.operand(result), program.computed("block_votes"), program.constant(0))
        case _:
            raise UnknownPtxError("the interpreter has only the barrier of a whole block")


# ---- Warps ----


def _together(program, mask, name, *operands):
    operands = list(map(program.operand, operands))  # first, since nothing may come between the two instructions
    program.emit("meet_warp", program.operand(mask))
    program.emit(name, *operands)


def _collective(program, opcode, *operands):
    _together(program, operands[-1], opcode.spelling, *operands[:-1])


def _shuffle(program, opcode, results, value, b, c, mask):
    result, _, in_range = results.partition("|")
    _together(program, mask, opcode._replace(types=()).spelling, result, in_range or "_", value, b, c)


def _matrix_product(program, opcode, *matrices):
    _together(program, "-1", opcode.spelling, *(register for matrix in matrices for register in _vector(matrix)))


SPECIAL = {
    "mov": _move,
    "selp": _select,
    "cvt": _convert,
    "setp": _set_predicate,
    "set": _set,
    **dict.fromkeys(("add", "addc", "sub", "subc", "mad", "madc"), _sum),
    **dict.fromkeys(("ld", "ldu"), _load),
    "st": _store,
    "atom": _atomic,
    "red": _reduce_in_memory,
    "cvta": _convert_address,
    **dict.fromkeys(("membar", "fence"), _fence),
    "brx": _indexed_branch,
    "call": _call,
    "ret": _return,
    "nanosleep": _sleep,
    **dict.fromkeys(("bar", "barrier"), _barrier),
    **dict.fromkeys(("vote", "redux", "match"), _collective),
    "shfl": _shuffle,
    "mma": _matrix_product,
}
