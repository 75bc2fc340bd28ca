"""Tables as people type them and as spreadsheets save them."""

import pytest

from spanlab import InputError
from spanlab.data.files import SKIPPED_ROW_WARNING, read_dataset

HEADER = "question,context,answer,answer_start\n"
FIRST_ROW, SECOND_ROW = 'Who?,"Ida, then Ida.",Ida,10\n', "When?,In 1932.,1932,3\n"


@pytest.fixture
def read_table(tmp_path):
    def read_text(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_dataset([tmp_path / "t.csv"])

    return read_text


@pytest.mark.parametrize(
    ("text", "skipped_lines"),
    [
        (f"Spring, by Ida\n\n# exported\n{HEADER}{FIRST_ROW}{SECOND_ROW}", [1, 3]),
        (f"{HEADER},,,\n{FIRST_ROW}\n \n{SECOND_ROW},,,\n", []),
        (f"{HEADER}(text),(text),,[chars]\n{FIRST_ROW}{SECOND_ROW}", [2]),
        (f"{HEADER}text,text,text,integer\n{FIRST_ROW}{SECOND_ROW}", [2]),
        (f"{HEADER}{FIRST_ROW}{SECOND_ROW}Grand total:,2,2,13\n", [4]),
        (f"{HEADER}{FIRST_ROW}{SECOND_ROW},,2,13\n", [4]),
        (f"{HEADER}Section A,,,\n{FIRST_ROW}{SECOND_ROW}\nExported on Monday\n", [2, 6]),
        (f'{HEADER}{FIRST_ROW}\ufeff"Question",context,answer,answer_start\n{SECOND_ROW}', [3]),
        (f"{HEADER}{FIRST_ROW}answer,context,question\n1932,In 1932.,When?", [3]),
        (HEADER + (FIRST_ROW + SECOND_ROW).replace("\n", ",\n"), []),
        (HEADER + FIRST_ROW.replace("10", "1.0E+01") + SECOND_ROW.replace("1932,3", "1932.0,#N/A"), []),
        ((HEADER + FIRST_ROW + SECOND_ROW).replace("\n", "\r"), []),
    ],
)
def test_sheet_equals_the_clean_table(text, skipped_lines, read_table):
    actual = read_table(text)
    assert actual.examples == read_table(HEADER + FIRST_ROW + SECOND_ROW).examples
    assert actual.warnings.get(SKIPPED_ROW_WARNING, []) == [f"t.csv:{line}" for line in skipped_lines]


def test_questions_that_resemble_totals_are_kept(read_table):
    rows = "Total?,12,12,0\nTotal number of hives,Ida has 12.,12,8\nWhy?,,,\n"
    assert len(read_table(HEADER + rows).examples) == 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Who?,Ida has 1,200 bees.,\nWho?,Ida.,Ida\n", "line 2: the row has 4 cells"),
        ("Who?,Ida.,Ida\nWho?,Ida has 1,200 bees.,\n", "line 3: the row has 4 cells"),
        ("Who?,Ida keeps bees, and goats.,\n", "line 2: the row has 4 cells"),
        ("Who?,Ida keeps bees, and goats.\n", "line 2: the answer ' and goats.' seems to be the rest"),
        ("Who?,Ida keeps bees.,Ida\nand goats\n", "line 3: the row has 1 cells"),
        ("Who?,Ida.,Ida\nWhat?,,bees\n", "line 3: the row has an answer and no passage"),
        ('Who?,"Wait said Ida.,Ida\nWhat?,It measures 6",It\n', "line 2: a quotation mark"),
    ],
)
def test_ambiguous_row_is_refused_by_line(rows, message, read_table):
    with pytest.raises(InputError, match=message):
        read_table("question,context,answer\n" + rows)


@pytest.mark.parametrize(
    ("line_ends", "start"), [("\r\n\r\n", 5), ("\r\n\r\n", 3), ("\n\n", 3), ("\r\r", 3), ("\r\n\n", 4)]
)
def test_line_ends_in_a_cell_do_not_move_the_offset(line_ends, start, read_table):
    """Counted with the carriage returns, the offset of the second "a" is that of the third without them."""
    dataset = read_table(f'{HEADER}Which?,"a{line_ends}a a",a,{start}\r\n')
    assert (dataset.examples[0].context, dataset.examples[0].span, dataset.warnings) == ("a\n\na a", (3, 4), {})
