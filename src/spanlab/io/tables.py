"""Rows as CSV, Markdown and LaTeX. Cell text is escaped for each format."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from spanlab.io.terminal import escape_controls

TableRow = dict[str, Any]

NUMBER_PATTERN = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")
# A sign before words and numbers alone, with no operator or bracket: it can call no function.
SIGNED_TEXT = re.compile(r"[-+@][^=+*/^&|!<>@(){}\[\]\t\r\n]*")
# An underscore between two letters or digits never marks emphasis.
MARKDOWN_SPECIAL = re.compile(r"[\\|<>*`\[\]&~$]|(?<![^\W_])_|_(?![^\W_])")
LATEX_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
}


def format_cells(rows: list[TableRow]) -> list[list[str]]:
    """The header, then each row, with floats rounded."""
    return [[_format_cell(value) for value in line] for line in _build_grid(rows)]


def format_csv(rows: list[TableRow]) -> str:
    return join_csv_cells([list(map(escape_formula, line)) for line in _build_grid(rows)])


def join_csv_cells(lines: Iterable[Sequence[object]]) -> str:
    """The cells must have been escaped."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(lines)
    return buffer.getvalue()


def escape_formula(value: object, kept_signs: str = "-") -> object:
    """Prefix an apostrophe to text that a spreadsheet could run. Plain text after one of `kept_signs` is kept."""
    if not isinstance(value, str) or NUMBER_PATTERN.fullmatch(value):
        return value
    if SIGNED_TEXT.fullmatch(value) and value[0] in kept_signs:
        return value
    is_formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def format_markdown(rows: list[TableRow]) -> str:
    """Columns are padded, so that the table is also aligned as plain text."""
    lines = [[MARKDOWN_SPECIAL.sub(r"\\\g<0>", cell) for cell in line] for line in format_cells(rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    padded_lines = [[cell.ljust(width) for cell, width in zip(line, widths, strict=True)] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in padded_lines)


def format_latex(rows: list[TableRow]) -> str:
    """Needs the booktabs package."""
    table = format_cells(rows)
    header, *body = (
        " & ".join(cell.translate(str.maketrans(LATEX_ESCAPES)) for cell in line) + r" \\" for line in table
    )
    columns = "".join("r" if NUMBER_PATTERN.fullmatch(cell) else "l" for cell in table[1])
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            "",
        ]
    )


def _build_grid(rows: list[TableRow]) -> list[list[Any]]:
    columns = list(dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row))
    return [columns, *([row.get(key, "") for key in columns] for row in rows)]


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.2f}" if abs(value) >= 1 or not value else f"{value:.3f}"
    return escape_controls(" ".join(str(value).split()))
