"""Rules that find every place in the kernels' source where one small fault can be planted."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hevcl.opencl.sources import SourceFile

_Edit = tuple[int, int, str]  # start and end in the line, and what replaces that

# These choose between variants, size arrays or give hints: none computes a sample or its place.
_NO_ARITHMETIC = re.compile(r"^\s*(#if|#elif|local .*\[.*\];)|PREFETCH")
_CONSTANT = r"(?:[NV]\(\d+\)|\d+|\(1 << (?:[^()]|\([^()]*\))*\))"
_NAMED_OFFSET = r"(?:\w+(?:\.|->))*\w*(?:offset|rounding|OFFSET)"
_TERM_ENDS = r"(?=\s*(?:[-+<>=?:;,)\]]|$))"
_COMPARISONS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "=="}


class Fault(NamedTuple):
    file: str
    line: int  # from 0
    rule: str
    text: str  # of the line with the fault

    @property
    def name(self) -> str:
        """It stays the same when other lines change."""
        return self.file + ": " + self.text.strip(" \\")

    def planted_in(self, source: SourceFile) -> SourceFile:
        lines = source.text.split("\n")
        if source.name == self.file:
            lines[self.line] = self.text
        return source._replace(text="\n".join(lines))


def faults_of(source: SourceFile) -> Iterator[Fault]:
    rules = {"clip": _dropped_clips, "offset": _dropped_terms, "comparison": _changed_comparisons}
    for number, line in enumerate(source.text.split("\n")):
        code = line.partition("//")[0].rstrip()
        for rule, edits in rules.items():
            for start, end, new in () if _NO_ARITHMETIC.search(code) else dict.fromkeys(edits(code)):
                yield Fault(source.name, number, rule, code[:start] + new + code[end:])


def _dropped_clips(code: str) -> Iterator[_Edit]:
    """One bound at a time."""
    for call in re.finditer(r"(?<!#define )(?<!_t )\b(min|max|MIN|MAX|clamp|within)\(", code):
        arguments, end = _arguments(code, call.end())
        if len(arguments) == 2:
            yield call.start(), end, f"({arguments[arguments[0].isdigit()]})"
        elif len(arguments) == 3:
            value, low, high = arguments
            yield call.start(), end, f"MIN({value}, {high})"
            # `within` widens a scalar bound, which the macro cannot.
            floor = f"MAX({value}, {low})" if call[1] == "clamp" else f"within({value}, {low}, {value})"
            yield call.start(), end, floor


def _arguments(code: str, start: int) -> tuple[list[str], int]:
    """Of a call, and where it ends. There are none if it goes on in the next line."""
    arguments, depth = [], 0
    for at in range(start, len(code)):
        if depth == 0 and code[at] in ",)":
            arguments.append(code[start:at].strip())
            start = at + 1
            if code[at] == ")":
                return arguments, start
        depth += (code[at] in "([") - (code[at] in ")]")
    return [], start


def _dropped_terms(code: str) -> Iterator[_Edit]:
    """A constant or an offset that is added, whatever is added last before a shift, and a sum's start."""
    for pattern in rf" [-+] (?:{_CONSTANT}|{_NAMED_OFFSET}){_TERM_ENDS}", r" \+ \w+(?=\) >> )":
        for term in re.finditer(pattern, code):
            yield *term.span(), ""
    for pattern in r"(?:\bsum|rounding) = (?!0;)([^;]*\d[^;]*);", r"(?:offset|qp) \+= ([^;]+);":
        for statement in re.finditer(pattern, code):
            yield *statement.span(1), "0"


def _changed_comparisons(code: str) -> Iterator[_Edit]:
    for operator in re.finditer(r"(?<= )(<=|>=|==|!=|<|>)(?= )", code):
        yield *operator.span(), _COMPARISONS[operator[0]]
