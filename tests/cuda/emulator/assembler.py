"""Turn the kernels of a PTX module into programs for the interpreter.

This numbers registers and constants, places variables and resolves labels. `instructions` says what each operation
becomes. A called function is copied in at each call, so there is no stack.
"""

import ctypes
import hashlib
import re
from collections import defaultdict
from itertools import count

import numpy as np

from tests.cuda.emulator import instructions, interpreter, ptx
from tests.cuda.emulator.instructions import Space
from tests.cuda.emulator.ptx import UnknownPtxError

SPECIAL_REGISTERS = [*(f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"), "%laneid"]
MOST_OPERANDS = 14
WARP = 32

_INSTRUCTION = np.dtype([("run", np.uint64), ("operands", np.int32, MOST_OPERANDS)])
_NO_OPERANDS = (0,) * MOST_OPERANDS
_NUMBER = re.compile(
    r"0[fFdD](?P<float_bits>[0-9A-Fa-f]{8}|[0-9A-Fa-f]{16})|(?P<integer>-?(?:0[xX][0-9A-Fa-f]+|\d+))U?"
)


class Module:
    """One PTX text. Its kernels are assembled, and its variables allocated, when they are first asked for."""

    def __init__(self, text, source=""):
        self.variables, self.functions = ptx.parse_module(text)
        self.source = source  # in CUDA C++, to quote in messages
        self.label = (
            f"{'+'.join(re.findall(r'[.]entry ([^(]+)', text))} {hashlib.sha256(text.encode()).hexdigest()[:8]}"
        )
        self._kernels = {}
        self._addresses = {}

    def kernel(self, name):
        if name not in self._kernels:
            self._kernels[name] = Assembler(self).assemble(self.functions[name])
        return self._kernels[name]

    def address_of(self, variable):
        """Where a global or constant variable is."""
        if variable.name not in self._addresses:
            values = np.array([_number(text) for text in variable.values], np.uint64).astype(f"u{variable.item_bytes}")
            address = self._addresses[variable.name] = interpreter.library().allocate(variable.size, 0)
            ctypes.memmove(address, values.tobytes(), values.nbytes)
        return self._addresses[variable.name]


class Kernel:
    """An assembled kernel. It owns the arrays that its `program` points to."""

    def __init__(self, module, function, arrays, sizes, operations):
        self.module = module
        self.name = function.name
        self.most_threads = function.most_threads
        self.program = interpreter.Program(*(array.ctypes.data for array in arrays), *sizes)
        self._arrays = arrays
        self._operations = operations

    def origin(self, instruction):
        """The PTX that an instruction came from, after its line of CUDA source if that is known."""
        operation, lines = self._operations[instruction], self.module.source.splitlines()
        text = " ".join(operation.text.split())
        return f"{lines[operation.line - 1].strip()} ({text})" if 0 < operation.line <= len(lines) else text


class Target:
    """A place to jump to, which may not have been reached yet."""

    position = None


class Scope:
    """The names of one copy of a function."""

    def __init__(self, variables):
        self.variables = variables  # each one's space, and the operand that holds its address there
        self.operands = {name: number for number, name in enumerate(SPECIAL_REGISTERS)}
        self._hidden = [{}]  # for each open block, what its registers' names meant before
        self.labels = defaultdict(Target)
        self.tables = {}
        self.end = Target()

    def declare(self, registers):
        """Their numbers are given when they are first used, since many never are."""
        self._hidden[-1].update((name, self.operands[name]) for name in self.operands.keys() & registers)
        self.operands.update(dict.fromkeys(registers))

    def open_block(self):
        self._hidden.append({})

    def close_block(self):
        self.operands.update(self._hidden.pop())


class Assembler:
    """Assembles one kernel. An operand is a register's number, or ~n for constant n."""

    def __init__(self, module):
        self._module = module
        self._code = []
        self._operations = []  # the one that each instruction came from
        self._operation = None
        self._jumps = []
        self._constants = {}  # each one's number, by value
        self._register_numbers = count(len(SPECIAL_REGISTERS))
        self._bytes = dict.fromkeys(Space, 0)
        self._module_variables = {}
        self.scope = None
        self.discarded, self.carry = self.new_register(), self.new_register()

    def assemble(self, function):
        offsets = [self._reserve(Space.PARAMETER, parameter) for parameter in function.parameters]
        names = [parameter.name for parameter in function.parameters]
        self._add_function(
            function, {n: (Space.PARAMETER, self.constant(at)) for n, at in zip(names, offsets, strict=True)}
        )
        self.emit("exit")
        code = np.array(self._code, _INSTRUCTION)
        for position, target in self._jumps:
            code["operands"][position, 0] = target.position
        shared_bytes, local_bytes = (_aligned(self._bytes[space], 16) for space in (Space.SHARED, Space.LOCAL))
        values = [shared_bytes if value is _DYNAMIC_SHARED else value for value in self._constants]
        constants = np.repeat(np.array(values, np.uint64), WARP)
        layout = (np.array(each, np.int32) for each in (offsets, [parameter.size for parameter in function.parameters]))
        sizes = len(offsets), self._bytes[Space.PARAMETER], self.new_register(), shared_bytes, local_bytes
        return Kernel(self._module, function, (code, constants, *layout), sizes, self._operations)

    # What `instructions` builds with.

    def emit(self, name, *operands):
        """Add the instruction that ``native/`` defines as `name`."""
        address = interpreter.instruction_address(name)
        if address is None:
            raise UnknownPtxError(f"the interpreter has no {name}")
        self._code.append((address, operands + _NO_OPERANDS[len(operands) :]))
        self._operations.append(self._operation)

    def computed(self, name, *inputs):
        """Add an instruction whose result goes to a new register, and return that."""
        result = self.new_register()
        self.emit(name, result, *inputs)
        return result

    def jump(self, target, predicate=None):
        """Add a jump, taken if the PTX `predicate` holds, or always."""
        self._jumps.append((len(self._code), target))
        if predicate is None:
            self.emit("jump", 0)
        elif isinstance(predicate, int):
            self.emit("jump_if", 0, predicate)
        else:
            self.emit("jump_unless" if predicate[0] == "!" else "jump_if", 0, self.operand(predicate.lstrip("!")))

    def call(self, name, arguments):
        """Add a copy of a function, whose results and then parameters are the caller's variables `arguments`."""
        function = self._module.functions.get(name)
        if function is None:
            raise UnknownPtxError(f"the module does not define {name}")
        pairs = zip(function.results + function.parameters, arguments, strict=True)
        self._add_function(function, {own.name: self.scope.variables[argument] for own, argument in pairs})

    def new_register(self):
        return next(self._register_numbers)

    def constant(self, value):
        return ~self._constants.setdefault(value if value is _DYNAMIC_SHARED else value % 2**64, len(self._constants))

    def operand(self, text):
        """The operand for a register, a number, a negated predicate or a variable's address."""
        operands = self.scope.operands
        if text in operands:
            if operands[text] is None:
                operands[text] = self.new_register()
            return operands[text]
        if text[0] == "!":
            return self.computed("not_pred", self.operand(text[1:]))
        if text == "_":
            return self.discarded
        if variable := self.variable(text):
            return variable[1]
        return operands.setdefault(text, self.constant(WARP if text == "WARP_SZ" else _number(text)))

    def variable(self, name):
        """A variable's space and the operand that holds its address, or None if there is no such variable."""
        if name in self.scope.variables:
            return self.scope.variables[name]
        if name in self._module.variables and name not in self._module_variables:
            self._module_variables[name] = self._place(self._module.variables[name])
        return self._module_variables.get(name)

    def _add_function(self, function, parameters):
        caller, scope = self.scope, Scope(parameters)
        self.scope, label = scope, None
        for statement in ptx.statements(function):
            match statement:
                case ptx.Operation():
                    self._add_operation(statement)
                case ptx.Label(name=label):
                    if scope.labels[label].position is not None:
                        raise UnknownPtxError(f"{function.name} has the PTX label {label} twice")
                    scope.labels[label].position = len(self._code)
                case ptx.BranchTargets(labels=labels):
                    scope.tables[label] = labels
                case ptx.Registers(names=names):
                    scope.declare(names)
                case ptx.Brace(opens=True):
                    scope.open_block()
                case ptx.Brace(opens=False):
                    scope.close_block()
                case ptx.Variable(name=name):
                    scope.variables[name] = self._place(statement)
        scope.end.position, self.scope = len(self._code), caller

    def _add_operation(self, operation):
        self._operation, guard = operation, operation.guard
        if operation.opcode in ("bra", "bra.uni"):
            self.jump(self.scope.labels[operation.operands[0]], guard)
            return
        skip = Target()
        if guard:
            self.jump(skip, guard[1:] if guard[0] == "!" else f"!{guard}")
        try:
            instructions.add(self, operation.opcode, operation.operands)
        except (UnknownPtxError, TypeError, ValueError) as error:  # the last two, for a form with other operands
            if error.__cause__:  # it is from a called function, and names its instruction
                raise
            text = " ".join(operation.text.split())
            raise UnknownPtxError(f"the emulator does not know the PTX instruction {text!r}: {error}") from error
        skip.position = len(self._code)

    def _place(self, variable):
        if variable.space in ("global", "const"):
            return Space.GLOBAL, self.constant(self._module.address_of(variable))
        if variable.length is None:
            return Space.SHARED, self.constant(_DYNAMIC_SHARED)
        space = Space.SHARED if variable.space == "shared" else Space.LOCAL  # a call's arguments are local too
        return space, self.constant(self._reserve(space, variable))

    def _reserve(self, space, variable):
        start = _aligned(self._bytes[space], variable.alignment)
        self._bytes[space] = start + variable.size
        return start


_DYNAMIC_SHARED = object()  # stands for an address that is known last: the end of static shared memory


def _aligned(offset, alignment):
    return -(-offset // alignment) * alignment


def _number(text):
    """The 64 bits of a PTX literal."""
    match = _NUMBER.fullmatch(text)
    if match is None:
        raise UnknownPtxError(f"{text} is no register, variable or number that the emulator knows")
    return int(match["float_bits"], 16) if match["float_bits"] else int(match["integer"], 0) % 2**64
