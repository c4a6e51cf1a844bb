"""Writes the Fortran module from pumice.h: generate.py HEADER TEMPLATE OUTPUT."""

import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import NamedTuple

NUMBERS = {"double": "real(c_double)", "float": "real(c_float)", "char": "character(kind=c_char)"}
NUMBERS |= {name: f"integer(c_{name})" for name in ["int", "int32_t", "int64_t", "size_t"]}
NUMBERS |= {"uint64_t": "integer(c_int64_t)", "pumice_device": "integer(c_int32_t)"}
POINTER, FUNCTION = "type(c_ptr)", "type(c_funptr)"
ZEROS = {POINTER: "c_null_ptr", FUNCTION: "c_null_funptr", NUMBERS["char"]: "c_null_char"}
# Pointers to any other struct or int are to just one.
ARRAYS = {"info", "estimates", "groups"}
ELEMENTS = {
    "float32": "real(c_float)",
    "float64": "real(c_double)",
    "complex64": "complex(c_float_complex)",
    "complex128": "complex(c_double_complex)",
    "int32": "integer(c_int32_t)",
}
WIDTH = 116


class Variable(NamedTuple):
    base: str
    name: str
    stars: int = 0
    is_const: bool = False
    length: str = ""


def variables(declaration: str) -> Iterator[Variable]:
    """Of a declaration such as "const double *t, c[4]"."""
    base, rest = re.sub(r"\bconst\b", "", declaration).strip().split(" ", 1)
    for name, length in (re.findall(r"(\w+)(?:\[(\w+)\])?", part)[0] for part in rest.split(",")):
        stars = re.findall(rf"([* ]*)\b{name}\b", rest)[0].count("*")
        yield Variable(base, name, stars, declaration.strip().startswith("const"), length)


def enumerators(body: str) -> Iterator[str]:
    yield "enum, bind(c)"
    yield from (f"  enumerator :: {item.strip()}" for item in body.split(",") if item.strip())
    yield "end enum"


class Header:
    def __init__(self, text: str) -> None:
        self.version = re.findall(r"#define PUMICE_VERSION (.*)", text)[0]
        text = re.sub(r"\s+", " ", re.sub(r"/\*.*?\*/|^#[^\n]*", " ", text, flags=re.S | re.M))
        self.types = NUMBERS | dict.fromkeys(["callback", *re.findall(r"typedef \w+ \(\*(\w+)\)", text)], FUNCTION)
        self.types |= dict.fromkeys(re.findall(r"typedef enum {[^}]*} (\w+)", text), NUMBERS["int"])
        text = re.sub(r"\w+ \*?\(\*(\w+)\)\([^)]*\)", r"callback \1", text)
        self.enums = re.findall(r"enum {([^}]*)}", text)
        self.structs = re.findall(r"typedef struct {([^}]*)} (\w+)", text)
        self.types |= {name: f"type({name})" for _, name in self.structs}
        self.functions = re.findall(r"PUMICE_API ([^(]*)\(([^)]*)\)", text)

    def by_value(self, x: Variable) -> str:
        return POINTER if x.stars else self.types[x.base]

    def struct(self, body: str, name: str) -> Iterator[str]:
        yield f"type, bind(c) :: {name}"
        for x in (x for member in body.split(";")[:-1] for x in variables(member)):
            kind = self.by_value(x)
            zero = ZEROS.get(kind, f"{x.base}()" if kind.startswith("type") else "0")
            yield f"  {kind} :: {x.name}{x.length and f'({x.length})'} = {zero}"
        yield "end type"

    def argument(self, x: Variable) -> str:
        depth = x.stars + bool(x.length) - (x.base not in self.types)  # a handle or a void * is itself a value
        kind = self.types.get(x.base, POINTER)
        if depth == 0:
            return f"{kind}, value :: {x.name}"
        is_array = x.name in ARRAYS or (x.base in NUMBERS and x.base != "int")
        return f"{kind}, intent({'in' if x.is_const else 'inout'}), optional :: {x.name}{'(*)' if is_array else ''}"

    def function(self, head: str, parameters: str) -> Iterator[str]:
        result = next(variables(head))
        arguments = [next(variables(part)) for part in parameters.split(",") if part != "void"]
        word = "subroutine" if (result.base, result.stars) == ("void", 0) else "function"
        yield f"{word} {result.name}({', '.join(x.name for x in arguments)}) bind(c)"
        yield "  import"
        yield from (f"  {self.argument(x)}" for x in arguments)
        if word == "function":
            yield f"  {self.by_value(result)} :: {result.name}"
        yield f"end {word}"


def indented(blocks: list[Iterator[str]], margin: str) -> str:
    def wrapped(line: str) -> str:
        return " &\n".join(textwrap.wrap(margin + line, WIDTH, subsequent_indent=margin + "    "))

    return "\n\n".join("\n".join(map(wrapped, block)) for block in blocks)


def main(header_file: str, template_file: str, output_file: str) -> None:
    header = Header(Path(header_file).read_text())
    before, view, after = re.split(r" *! (?:For each|End of the) element type.*\n", Path(template_file).read_text())
    views = [Template(view).substitute(name=name, NAME=name.upper(), element=x) for name, x in ELEMENTS.items()]
    module = Template(before + "\n".join(views) + after).substitute(
        version=header.version,
        constants=indented([enumerators(body) for body in header.enums], "  "),
        types=indented([header.struct(*struct) for struct in header.structs], "  "),
        functions=indented([header.function(*function) for function in header.functions], "    "),
        views=", ".join(f"view_{name}" for name in ELEMENTS),
    )
    Path(output_file).write_text(module)


if __name__ == "__main__":
    main(*sys.argv[1:])
