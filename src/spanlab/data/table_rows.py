"""Telling a sheet's questions from its totals, units and notes, and refusing rows whose cells may have shifted."""

import re
from collections.abc import Sequence

from spanlab.data.example import is_yes_or_no
from spanlab.data.folding import fold_answer
from spanlab.data.table_header import Header
from spanlab.errors import InputError, require

TOTAL_LABEL = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|count|average|mean)\b[\w ]{0,20}:?", re.IGNORECASE)
UNIT = re.compile(
    r"\(.{0,30}\)|\[.{0,30}\]|:?-+:?|(?:free )?text|str(?:ing)?|int(?:eger)?|number|bool(?:ean)?|chars?|characters"
    r"|yes/no|true/false|optional|required",
    re.IGNORECASE,
)
LETTER = re.compile(r"[^\W\d_]")
MAX_ANNOTATION_CHARACTERS = 40  # in a cell of a totals or units row
QUOTING_ADVICE = "Put a cell that holds the separator or a line break in quotes"


def is_annotation_row(cells: Sequence[str], header: Header, follows_header: bool, follows_gap: bool) -> bool:
    """Whether a non-empty row holds totals, units or a note. `follows_gap` is true after an empty row."""
    question, context = (_get_cell(cells, index) for index in (header.question_index, header.context_index))
    if question.endswith(("?", "？")) or (question and len(context) > MAX_ANNOTATION_CHARACTERS):
        return False
    first_value, *other_values = values = [cell.strip() for cell in cells if cell.strip()]
    has_only_numbers = not any(map(LETTER.search, other_values))
    if TOTAL_LABEL.fullmatch(first_value) and has_only_numbers:
        return True
    if follows_header and all(map(UNIT.fullmatch, values)):
        return True
    if len(cells) < len(header.names):  # otherwise, it may be the rest of a passage with an unquoted line break
        return first_value.startswith("#") or (follows_gap and not other_values)
    if question or context:
        return not other_values and not context
    return not LETTER.search(_get_cell(cells, header.answer_index))


def require_aligned_row(cells: Sequence[str], header: Header, is_comma_separated: bool) -> None:
    column_count = len(header.names)
    extra_cells = cells[column_count:]
    # The text after an unquoted comma starts with a space.
    has_split_sentence = is_comma_separated and any(cell.startswith(" ") and cell.strip() for cell in cells[1:])
    if len(cells) < column_count or "".join(extra_cells).strip() or (extra_cells and has_split_sentence):
        raise InputError(describe_cell_count(len(cells), column_count))
    if header.answer_index is None:
        return
    answer, context = cells[header.answer_index], cells[header.context_index]
    if not answer.strip():
        return
    require(
        context.strip(), "the row has an answer and no passage. If cells were merged, repeat the passage in each row"
    )
    if has_split_sentence and answer.startswith(" ") and not context.startswith(" "):
        require(
            is_yes_or_no(answer) or fold_answer(answer) in fold_answer(context),
            f"the answer {answer!r:.40} seems to be the rest of the previous cell. {QUOTING_ADVICE}",
        )


def require_intended_quotes(lines: Sequence[str], header: Header, separator: str) -> None:
    """Refuse a row of several `lines` that would each be a whole row, if quotation marks were plain text."""
    cell_boundary = re.compile(re.escape(separator) + ("" if separator == "\t" else "(?! )"))
    is_whole_row = [len(cell_boundary.findall(line)) == len(header.names) - 1 for line in lines if line.strip()]
    require(
        len(is_whole_row) < 2 or not all(is_whole_row),
        f"a quotation mark at the start of a cell joins {len(lines)} lines that each seem to be a row. "
        "Put that cell in quotes, and double those inside",
    )


def describe_cell_count(cell_count: int, column_count: int) -> str:
    return (
        f"the row has {cell_count} cells and the header {column_count}. {QUOTING_ADVICE}, or restore a truncated file"
    )


def _get_cell(cells: Sequence[str], index: int | None) -> str:
    return cells[index].strip() if index is not None and index < len(cells) else ""
