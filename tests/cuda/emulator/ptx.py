"""Parse the PTX that NVRTC writes into variables, functions and statements. Nothing here knows what they mean."""

import re
from typing import NamedTuple


class UnknownPtxError(NotImplementedError):
    """The emulator does not know an instruction or a directive."""


class Variable(NamedTuple):
    name: str
    space: str  # global, const, shared, local or param
    alignment: int
    item_bytes: int
    length: int | None  # None for the shared array whose size the launch gives
    values: tuple[str, ...] = ()

    @property
    def size(self):
        return self.item_bytes * (self.length or 0)


class Function(NamedTuple):
    name: str
    results: list[Variable]
    parameters: list[Variable]
    most_threads: int | None
    body: str


class Operation(NamedTuple):
    """``@guard opcode operands;``. An operand is text, such as ``%r1``, ``[%rd2+8]`` or ``{%f1, %f2}``."""

    guard: str | None
    opcode: str
    operands: list[str]
    text: str
    line: int  # of the CUDA source, or 0 if unknown


class Label(NamedTuple):
    name: str


class Registers(NamedTuple):
    names: list[str]


class Brace(NamedTuple):
    """The start or end of an inner block, whose registers hide any of the same name outside."""

    opens: bool


class BranchTargets(NamedTuple):
    """The table of an indexed branch. Its name is the label before it."""

    labels: list[str]


_IGNORED = re.compile(r"//.*|^\s*\.(?:version|target|address_size|file)\s.*|^\s*\.section[^}]*\}", re.MULTILINE)
_FUNCTION = re.compile(
    r"\s*(?:\.\w+\s+)*?\.(?:entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^{;]*)(?P<end>[{;])"
)
_VARIABLE = re.compile(
    r"\s*(?:\.(?:visible|weak|extern)\s+)*\.(?P<space>global|const|shared|local|param)\s+(?:\.align\s+(?P<align>\d+)\s+)?"
    r"\.[usbf](?P<bits>\d+)\s+(?:\.ptr\s+(?:\.global\s+)?\.align\s+\d+\s+)?(?P<name>[\w$]+)(?:\[(?P<length>\d*)\])?"
    r"\s*(?:=\s*(?P<values>.*))?",
    re.DOTALL,
)
_STATEMENT = re.compile(r"\s*(?:([{}])|\.loc\s+\d+\s+(\d+).*|([\w$]+):(?!:)|(?:@(\S+)\s+)?([\w.][\w.:]*)\s*([^;]*);)")
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")


def split(text):
    """Return the items of a list with commas, such as an instruction's operands."""
    return [item.strip() for item in _OPERAND.findall(text)]


def parse_module(text):
    """Return a module's variables and its functions, each by name. Bodies are left for `statements`."""
    text, position = _IGNORED.sub("", text).rstrip(), 0
    variables, functions = {}, {}
    while position < len(text):
        header = _FUNCTION.match(text, position)
        if header is None:
            end = text.index(";", position)
            variable = _variable(text[position:end])
            variables[variable.name], position = variable, end + 1
        elif header["end"] == ";":
            position = header.end()
        else:
            position = _end_of_block(text, header.end())
            functions[header["name"]] = _function(header, text[header.end() : position - 1])
    return variables, functions


def statements(function):
    line = 0
    for brace, source_line, label, guard, opcode, rest in _STATEMENT.findall(function.body):
        if source_line:
            line = int(source_line)
        elif brace:
            yield Brace(brace == "{")
        elif label:
            yield Label(label)
        elif opcode[0] != ".":
            yield Operation(guard or None, opcode, split(rest), f"{opcode} {rest}", line)
        elif opcode.startswith(".reg"):
            yield _registers(re.sub(r"^(?:\.\w+\s*)*", "", rest))
        elif opcode == ".branchtargets":
            yield BranchTargets(split(rest))
        elif opcode != ".pragma":
            yield _variable(f"{opcode} {rest}")


def _registers(text):
    """``%r<9>`` declares ``%r0`` to ``%r8``."""
    prefix, _, count = text.rstrip("> ").partition("<")
    return Registers([f"{prefix}{number}" for number in range(int(count))] if count else split(text))


def _function(header, body):
    results, parameters = (
        [_variable(text) for text in split(header[part] or "")] for part in ("results", "parameters")
    )
    bound = re.search(r"\.maxntid\s+(\d+)", header["directives"])
    return Function(header["name"], results, parameters, bound and int(bound[1]), body)


def _variable(text):
    match = _VARIABLE.fullmatch(text)
    if match is None:
        raise UnknownPtxError(f"the emulator does not know the PTX declaration {text.strip()!r}")
    item_bytes, values = int(match["bits"]) // 8, tuple(split((match["values"] or "").strip("{} \n")))
    length = 1 if match["length"] is None else int(match["length"]) if match["length"] else None
    return Variable(match["name"], match["space"], int(match["align"] or item_bytes), item_bytes, length, values)


def _end_of_block(text, start):
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    raise UnknownPtxError("a PTX function does not end")
