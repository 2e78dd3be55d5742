"""The Excel reader returns displayed text, or raises an error that names the cell."""

import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter
from openpyxl.utils.datetime import MAC_EPOCH

from evalpond.core.errors import BadInput
from evalpond.datasets.dataset import Dataset

ACCOUNTING_FORMAT = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


def build_sheet(*rows):
    sheet = openpyxl.Workbook().active
    for row in rows or [("question", "expected"), ("a", "x"), ("b", "y")]:
        sheet.append(row)
    return sheet


def read_references(sheet, /, **mapping):
    sheet.parent.save("cases.xlsx")
    return [example.reference for example in Dataset.from_file("cases.xlsx", **mapping)]


def load_xlsxwriter_cell(write_cell):
    """Return the input that is read from cell A2 after `write_cell(workbook, sheet)` has written it."""
    with xlsxwriter.Workbook("cases.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "question")
        write_cell(workbook, sheet)
    return Dataset.from_value("cases.xlsx")[0].inputs["question"]


@pytest.fixture
def sheet_with_sibling():
    sheet = build_sheet()
    sibling = sheet.parent.create_sheet("Hard", 0)
    sibling.append(("question", "expected"))
    sibling.append(("c", "z"))
    return sheet


@pytest.mark.parametrize(
    ("value", "format_code", "expected_text"),
    [
        (1.1, "0.00", "1.10"),
        (1.005, "0.00", "1.01"),
        (2.5, "0", "3"),
        (-0.001, "0.0", "0.0"),
        (0.5, "#.0#", ".5"),
        (0.1 + 0.2, "General", "0.3"),
        (-1200000, "General", "-1200000"),
        (0, "General", "0"),
        (1.5, "@", "1.5"),
        (0.1235, "0.0%", "12.4%"),
        (7, "00000", "00007"),
        (12345678, "000-00-0000", "012-34-5678"),
        (-1250, '"$"#,##0.00', "-$1,250.00"),
        (-12.5, ACCOUNTING_FORMAT, "$(12.50)"),
        (0, ACCOUNTING_FORMAT, "$-"),
        (1234.5, "#,##0.00\\ [$€-407];[Red]-0", "1,234.50 €"),
        (2500000, '0.0,,"M"', "2.5M"),
        (99999, "0.00E+00", "1.00E+05"),
        (True, "General", "TRUE"),
        (date(2024, 1, 2), "mm-dd-yy", "2024-01-02"),
        (date(2024, 1, 2), "DD/MM/YYYY", "02/01/2024"),
        (date(2024, 1, 2), "[$-409]ddd, mmmm d, yy;@", "Tue, January 2, 24"),
        (datetime(2024, 1, 2, 3, 4, 5), "yyyy-mm-dd h:mm:ss", "2024-01-02 3:04:05"),
        (date(2024, 1, 2), "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "Tuesday, January 2, 2024"),
        (-1250, openpyxl.styles.numbers.BUILTIN_FORMATS[43], "(1,250.00)"),
        (time(12, 30), "h:mm AM/PM", "12:30 PM"),
        (timedelta(hours=36, minutes=5), "[h]:mm", "36:05"),
        (timedelta(seconds=61.25), "mm:ss.00", "01:01.25"),
    ],
)
def test_cell_with_number_format_returns_displayed_text(value, format_code, expected_text):
    sheet = build_sheet(("question", "expected"), ("a", value))
    sheet["B2"].number_format = format_code
    assert read_references(sheet) == [expected_text]


@pytest.mark.parametrize(
    "format_code", ["# ?/?", "# ?/8", "[<5]0;0.0", "0;[<5]0.0", "[$-407]d. mmmm", "##0.0E+0"]
)
def test_cell_with_unsupported_format_raises_bad_input(format_code):
    sheet = build_sheet(("question", "expected"), ("a", 1.5))
    sheet["B2"].number_format = format_code
    with pytest.raises(BadInput, match=r"line 2: the cell B2 holds 1\.5, which cannot be shown"):
        read_references(sheet)


def test_date_with_1904_epoch_returns_same_date():
    sheet = build_sheet(("question", "expected"), ("a", date(2024, 1, 2)))
    sheet.parent.epoch = MAC_EPOCH
    assert read_references(sheet) == ["2024-01-02"]


def test_sheet_with_merged_title_skips_to_table():
    sheet = build_sheet(("", "Cases"), (), ("", "Frage", "Antwort"), ("", "a", "x"), (), ("", "b"))
    sheet.merge_cells("B1:C1")
    assert read_references(sheet, reference="Antwort") == ["x", None]


@pytest.mark.parametrize(
    ("value", "expected_message"), [("=1+1", "formula without its result"), ("#N/A", "error #N/A")]
)
def test_cell_without_value_raises_bad_input(value, expected_message):
    with pytest.raises(BadInput, match=f"line 2: the cell B2 .*{expected_message}"):
        read_references(build_sheet(("question", "expected"), ("a", value)))


def test_merged_cells_in_table_raise_bad_input():
    sheet = build_sheet()
    sheet.merge_cells("B2:B3")
    with pytest.raises(BadInput, match="line 2: the cells B2:B3 are merged"):
        read_references(sheet)


@pytest.mark.slow
def test_zip_bomb_raises_bad_input():
    with zipfile.ZipFile("cases.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 60_000_000)
    with pytest.raises(BadInput, match="expands to over 500 times"):
        Dataset.from_value("cases.xlsx")


def test_workbook_with_empty_sheet_reads_non_empty_one():
    sheet = build_sheet()
    sheet.parent.create_sheet("Empty", 0)
    assert read_references(sheet) == ["x", "y"]


def test_sheet_option_selects_sheet_ignoring_case(sheet_with_sibling):
    assert read_references(sheet_with_sibling, sheet="hard") == ["z"]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [({}, "several sheets hold values: Hard, Sheet"), ({"sheet": "Herd"}, "Did you mean 'Hard'")],
)
def test_several_sheets_without_valid_selection_raise_bad_input(
    sheet_with_sibling, options, expected_message
):
    with pytest.raises(BadInput, match=expected_message):
        read_references(sheet_with_sibling, **options)


def test_formula_with_saved_result_returns_result():
    assert load_xlsxwriter_cell(lambda _, sheet: sheet.write_formula("A2", "=1+1", None, 2)) == "2"


def test_formula_with_placeholder_result_raises_bad_input():
    with pytest.raises(BadInput, match="formula without its result"):
        load_xlsxwriter_cell(lambda _, sheet: sheet.write_formula("A2", "=1+1"))


def test_formula_with_calculated_zero_returns_zero():
    def write_cell(workbook, sheet):
        workbook.calc_on_load = False  # Omits `fullCalcOnLoad`, as Excel does.
        sheet.write_formula("A2", "=1-1")

    assert load_xlsxwriter_cell(write_cell) == "0"


@pytest.mark.parametrize("text", ["a_x000D_b", "x005F_", "\x01 a "])
def test_shared_string_with_escape_like_text_round_trips(text):
    assert load_xlsxwriter_cell(lambda _, sheet: sheet.write("A2", text)) == text


def test_cell_with_locale_dependent_format_raises_bad_input():
    with pytest.raises(BadInput, match="cannot be shown in its format"):
        load_xlsxwriter_cell(
            lambda workbook, sheet: sheet.write("A2", 1, workbook.add_format({"num_format": 31}))
        )


@pytest.mark.parametrize(
    ("dimension", "key", "hidden_option", "expected_references"),
    [
        ("row", 2, "read", ["x", "y"]),
        ("row", 2, "skip", ["y"]),
        ("column", "B", "read", ["x", "y"]),
        ("column", "B", "skip", [None, None]),
    ],
)
def test_hidden_cells_follow_hidden_option(dimension, key, hidden_option, expected_references):
    sheet = build_sheet()
    getattr(sheet, f"{dimension}_dimensions")[key].hidden = True
    assert read_references(sheet, hidden=hidden_option) == expected_references


@pytest.mark.parametrize(("dimension", "key"), [("row", 2), ("column", "B")])
def test_hidden_cells_without_option_raise_bad_input(dimension, key):
    sheet = build_sheet()
    getattr(sheet, f"{dimension}_dimensions")[key].hidden = True
    with pytest.raises(BadInput, match=f"in a hidden {dimension}"):
        read_references(sheet)
