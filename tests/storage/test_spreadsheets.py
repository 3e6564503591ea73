"""Tables as people save them."""

from pathlib import Path

import pytest
from openpyxl import Workbook

from stagewise import InputError
from stagewise.storage.reader import read_rows

ROWS = [{"Question": "a, b; c?", "answer": "None"}, {"Question": "两行\n问题", "answer": "007"}]


def read(path):
    return [row.value for row in read_rows(path, keys=("question",))]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("top", ["", "\ufeff", "My questions, 2nd draft\n\n", "sep={}\n", "Question\n"])
def test_separators_and_titles(separator, top):
    text = (
        top.format(separator) + 'Question§answer\n"a, b; c?"§None\n§\nQuestion§answer\n"两行\n问题"§007\n\n'
    )
    Path("a.csv").write_text(text.replace("§", separator), newline="\r\n")
    assert read("a.csv") == ROWS


def test_spaces_after_separators_go_if_the_header_has_them_and_missing_cells_are_null():
    Path("a.csv").write_text('id, question\n1, "a, b"\nthe end\n')
    assert read("a.csv") == [{"id": "1", "question": "a, b"}, {"id": "the end", "question": None}]


def test_rows_without_a_header_are_tuples():
    Path("a.csv").write_text("Is 1,5 big?;A;B;A\nWhy?;x;y;B\n")
    assert read("a.csv") == [("Is 1,5 big?", "A", "B", "A"), ("Why?", "x", "y", "B")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,answer\na, b,c\n", "line 2 has 3 cells"),
        ('question,answer\nx,y\n"a,b\nc,d\n', "line 3 has a stray quote"),
        ("question,answer,Answer\na,b,c\n", "two columns are named"),
    ],
)
def test_a_broken_table_is_an_error_and_never_another_table(text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read("a.csv")


def test_cells_of_a_workbook_read_as_they_were_typed():
    book = Workbook()
    book.active.append(["Notes on this file"])
    for name in ("sums", "shares"):
        sheet = book.create_sheet(name)
        for cells in (["Title"], [], ["question", "answer"], [name, 4.0 if name == "sums" else 0.075]):
            sheet.append(cells)
    sheet["B4"].number_format = "0.0%"
    book.save("a.xlsx")
    answers = [(row.sheet, row.value["answer"]) for row in read_rows("a.xlsx", keys=("question",))]
    assert answers == [("sums", "4"), ("shares", "7.5%")]
    Path("a.xlsx").write_text("question,answer\n")
    with pytest.raises(InputError, match=r"Cannot read a\.xlsx"):
        read("a.xlsx")
