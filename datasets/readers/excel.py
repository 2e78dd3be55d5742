"""The reader for Excel workbooks. A cell is its displayed text, and an ambiguous cell is an error.

`openpyxl.load_workbook` is not enough: in read-only mode it drops hidden and merged cells, and in either
mode it returns a formula or its result but not both. So this module drives openpyxl's parsers itself.
"""

import zlib
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any, NamedTuple, cast
from zipfile import BadZipFile, ZipFile

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.cell_style import CellStyleList
from openpyxl.styles.numbers import NumberFormatList
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import MAC_EPOCH
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import ARC_ROOT_RELS, ARC_STYLE, SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import fromstring, iterparse

from evalpond.core.errors import BadInput, format_suggestion
from evalpond.core.files import check_compression_ratio
from evalpond.datasets.columns import NumberedRows
from evalpond.datasets.readers.base import MAX_COLUMNS, SourceFile
from evalpond.datasets.readers.excel_formats import BUILT_IN_FORMATS, format_excel_number
from evalpond.datasets.readers.tabular import (
    NumberedCells,
    find_header,
    map_cells_to_columns,
    warn_if_title_is_uncertain,
)

MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_SHARED_TEXT_BYTES = 200_000_000

_MAX_SAMPLE_ROWS = 50
# A row of Excel's maximum width has about 100,000 tags.
_MAX_BUFFERED_TAGS = 400_000
_SHARED_STRING_TAG = f"{{{SHEET_MAIN_NS}}}si"
_STRICT_NAMESPACE_PREFIX = b"http://purl.oclc.org/ooxml/"
_XML_TRUE_VALUES = ("1", "true")
# The XML parsers raise SyntaxError, and openpyxl raises TypeError or AttributeError for unexpected XML.
_INVALID_WORKBOOK_ERRORS = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(SyntaxError, LookupError, ValueError, TypeError, AttributeError),
)


def read_excel(source: SourceFile) -> NumberedRows:
    try:
        with source.path.open("rb") as file:
            reader = ExcelReader(file, read_only=True, keep_links=False)
            _check_archive_size(reader.archive, source)
            _reject_strict_open_xml(reader.archive)
            workbook = _Workbook(reader)
            with reader.archive.open(workbook.select_sheet(source.options.sheet).part_name) as sheet_xml:
                yield from _SheetReader(workbook, sheet_xml, source).iter_rows()
    except _INVALID_WORKBOOK_ERRORS:
        raise BadInput(
            "cannot be read as a workbook. Save it again as an Excel Workbook (.xlsx), without a password."
        ) from None


class _Sheet(NamedTuple):
    name: str
    part_name: str
    is_visible: bool


class _Cell(NamedTuple):
    column_index: int
    data_type: str
    style_index: int
    value: Any
    raw_value: str | None
    has_formula: bool


class _BoundedXmlStream:
    """A stream that limits the tags read between calls of `reset_tag_count`.

    A row or a shared string is parsed in memory, where it takes far more space than in the archive.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._tag_count = 0

    def read(self, size: int = -1) -> bytes:
        chunk = self._stream.read(size)
        self._tag_count += chunk.count(b"<")
        if self._tag_count > _MAX_BUFFERED_TAGS:
            raise BadInput(f"a row or a string has over {_MAX_BUFFERED_TAGS:,} XML tags. Save it as CSV.")
        return chunk

    def reset_tag_count(self) -> None:
        self._tag_count = 0


class _SheetParser(WorkSheetParser):
    """openpyxl's streaming parser, extended to return a cell's formula flag together with its result."""

    def __init__(self, sheet_xml: IO[bytes], shared_strings: list[str]) -> None:
        self._bounded_xml: Any = _BoundedXmlStream(sheet_xml)
        # Without `date_formats`, a date stays the serial number that `format_excel_number` takes.
        super().__init__(self._bounded_xml, shared_strings, data_only=True)

    def parse_row(self, row: Any) -> Any:
        self._bounded_xml.reset_tag_count()
        return super().parse_row(row)

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        return _Cell(
            column_index=cell["column"] - 1,
            data_type=cell["data_type"],
            style_index=cell["style_id"] or 0,
            value=cell["value"],
            raw_value=element.findtext(VALUE_TAG),
            has_formula=element.find(FORMULA_TAG) is not None,
        )

    def parse_extensions(self, element: Any) -> None:
        """Skip extensions, for which openpyxl warns that saving the workbook would remove them."""

    def parse_formatting(self, element: Any) -> None:
        """Skip conditional formatting, which is not applied."""


class _Workbook:
    """The parts of a workbook that its sheets share."""

    def __init__(self, reader: ExcelReader) -> None:
        reader.read_manifest()
        reader.read_workbook()
        self._archive = reader.archive
        self._sheets = [
            _Sheet(sheet.name, relationship.target, sheet.state == "visible")
            for sheet, relationship in reader.parser.find_sheets()
            if relationship.Type.endswith("/worksheet")
        ]
        self.shared_strings = _read_shared_strings(reader)
        self.number_formats = _read_number_formats(reader.archive)
        self.uses_1904_epoch = reader.wb.epoch == MAC_EPOCH
        # `reader.wb.calculation` reports True for this attribute when it is absent.
        calculation = fromstring(reader.archive.read(reader.parser.workbook_part_name)).find("{*}calcPr")
        self.needs_calculation = (
            calculation is not None and calculation.get("fullCalcOnLoad") in _XML_TRUE_VALUES
        )

    def select_sheet(self, name: str | None) -> _Sheet:
        """Return the sheet called `name`, or if that is None, the only visible sheet that has values."""
        if name:
            for sheet in self._sheets:
                if sheet.name.strip().lower() == name.strip().lower():
                    return sheet
            hint = format_suggestion(name, (sheet.name for sheet in self._sheets))
            raise BadInput(f"it has no sheet {name!r}. {hint}")
        visible_sheets = [sheet for sheet in self._sheets if sheet.is_visible]
        non_empty_sheets = list(filter(self._has_values, visible_sheets))
        if len(non_empty_sheets) > 1:
            names = ", ".join(sheet.name for sheet in non_empty_sheets)
            raise BadInput(f"several sheets hold values: {names}. Choose one with the key `sheet`.")
        return (non_empty_sheets or visible_sheets)[0]

    def _has_values(self, sheet: _Sheet) -> bool:
        with self._archive.open(sheet.part_name) as sheet_xml:
            rows: Iterator[tuple[int, Any]] = _SheetParser(sheet_xml, self.shared_strings).parse()
            return any(cell.value is not None or cell.has_formula for _, cells in rows for cell in cells)


class _SheetReader:
    """A reader of one sheet's rows as displayed text."""

    def __init__(self, workbook: _Workbook, sheet_xml: IO[bytes], source: SourceFile) -> None:
        self._workbook = workbook
        self._source = source
        self._parser: Any = _SheetParser(sheet_xml, workbook.shared_strings)
        self._last_line = 0

    def iter_rows(self) -> NumberedRows:
        rows = self._iter_non_blank_rows()
        sample = list(islice(rows, _MAX_SAMPLE_ROWS))
        first_line = self._find_first_line(sample)
        table_rows = chain(((line, cells) for line, cells in sample if line >= first_line), rows)
        yield from map_cells_to_columns(table_rows, self._source, pad_short_rows=True)
        # A sheet lists its merged ranges after its rows.
        for cell_range in self._parser.merged_cells.mergeCell if self._parser.merged_cells else ():
            if cell_range.max_row >= first_line and cell_range.min_row <= self._last_line:
                message = f"the cells {cell_range.coord} are merged. Unmerge them, and fill in each one."
                raise BadInput(message, line=cell_range.min_row)

    def _find_first_line(self, sample: list[NumberedCells]) -> int:
        """Return the line on which the table starts, below any title."""
        if self._source.options.columns or not sample:
            return 1
        width = max(len(cells) for _, cells in sample)
        header = find_header([(line, cells + [""] * (width - len(cells))) for line, cells in sample])
        if header.line != sample[0][0]:
            warn_if_title_is_uncertain(self._source, header)
        return header.line

    def _iter_non_blank_rows(self) -> Iterator[NumberedCells]:
        hidden_columns = None
        for line, cells in self._parser.parse():
            if hidden_columns is None:  # A sheet lists its columns before its rows.
                hidden_columns = self._get_hidden_columns()
            # Popping keeps the parser from accumulating the attributes of every row.
            is_row_hidden = self._parser.row_dimensions.pop(str(line), {}).get("hidden") in _XML_TRUE_VALUES
            texts = self._format_row(cells, line, is_row_hidden, hidden_columns)
            if "".join(texts).strip():
                self._last_line = line
                yield line, texts

    def _get_hidden_columns(self) -> set[int]:
        return {
            column_index
            for attributes in self._parser.column_dimensions.values()
            if attributes.get("hidden") in _XML_TRUE_VALUES
            for column_index in range(MAX_COLUMNS)[int(attributes["min"]) - 1 : int(attributes["max"])]
        }

    def _format_row(
        self, cells: list[_Cell], line: int, is_row_hidden: bool, hidden_columns: set[int]
    ) -> list[str]:
        """Return the text of each cell, up to the last non-empty one."""
        texts: list[str] = []
        hidden_option = self._source.options.hidden
        for cell in cells:
            is_hidden = is_row_hidden or cell.column_index in hidden_columns
            try:
                if (is_hidden and hidden_option == "skip") or not (text := self._format_cell(cell)):
                    continue
                if is_hidden and not hidden_option:
                    dimension = "row" if is_row_hidden else "column"
                    raise BadInput(f"is in a hidden {dimension}. Set `hidden: read` or `hidden: skip`.")
            except BadInput as error:
                coordinate = f"{get_column_letter(cell.column_index + 1)}{line}"
                raise BadInput(f"the cell {coordinate} {error.message}", line=line) from None
            texts += [""] * (cell.column_index + 1 - len(texts))
            texts[cell.column_index] = text
        return texts

    def _format_cell(self, cell: _Cell) -> str:
        if cell.has_formula and not self._has_result(cell):
            raise BadInput("holds a formula without its result. Open the workbook in Excel, and save it.")
        if cell.value is None and not cell.raw_value:
            return ""
        if cell.data_type == "e":
            raise BadInput(f"shows the error {cell.value:.20}. Correct it, or type it as text.")
        if cell.data_type == "n":
            number_formats = self._workbook.number_formats
            format_code = number_formats[cell.style_index] if number_formats else "General"
            return format_excel_number(
                float(cell.raw_value or 0), format_code, self._workbook.uses_1904_epoch
            )
        if cell.data_type == "b":
            return "TRUE" if cell.value else "FALSE"
        text = cell.value if cell.data_type == "s" else cell.raw_value
        return unescape(text or "").replace("\r\n", "\n").replace("\r", "\n")

    def _has_result(self, cell: _Cell) -> bool:
        # Libraries that write a formula omit its result, or store 0 and ask Excel to calculate on load.
        if cell.raw_value == "0":
            return not self._workbook.needs_calculation
        return bool(cell.raw_value) or (cell.raw_value == "" and cell.data_type == "str")


def _check_archive_size(archive: ZipFile, source: SourceFile) -> None:
    # zipfile never decompresses a member beyond the size that it declares.
    size_bytes = sum(member.file_size for member in archive.infolist())
    check_compression_ratio(source.path, source.path.stat().st_size, size_bytes)
    if size_bytes > MAX_WORKBOOK_BYTES:
        raise BadInput(f"it decompresses to over {MAX_WORKBOOK_BYTES // 10**6:,} MB. Save it as CSV.")


def _reject_strict_open_xml(archive: ZipFile) -> None:
    """Raise `BadInput` for the variant of .xlsx whose XML namespaces openpyxl does not support."""
    if ARC_ROOT_RELS in archive.namelist() and _STRICT_NAMESPACE_PREFIX in archive.read(ARC_ROOT_RELS):
        raise BadInput(
            "is a Strict Open XML Spreadsheet, which is not supported. "
            "Save it with the file type Excel Workbook (.xlsx)."
        )


def _read_shared_strings(reader: ExcelReader) -> list[str]:
    """Return the strings still escaped. `reader.read_strings` would corrupt the literal text `_x000D_`."""
    manifest: Any = reader.package
    if (part := manifest.find(SHARED_STRINGS)) is None:
        return []
    member = reader.archive.getinfo(part.PartName.removeprefix("/"))
    if member.file_size > MAX_SHARED_TEXT_BYTES:
        raise BadInput(f"it holds over {MAX_SHARED_TEXT_BYTES // 10**6} MB of text. Save it as CSV.")
    strings = []
    with reader.archive.open(member) as strings_xml:
        bounded_xml = _BoundedXmlStream(strings_xml)
        for _, element in iterparse(bounded_xml):
            if element.tag == _SHARED_STRING_TAG:
                strings.append(cast(Text, Text.from_tree(element)).content)
                element.clear()
                bounded_xml.reset_tag_count()
    return strings


def _read_number_formats(archive: ZipFile) -> list[str | None]:
    """Return each cell style's format code, or None for a built-in format that depends on the locale.

    A cell's `number_format` in openpyxl is "General" for those, and the US format for the short date.
    """
    if ARC_STYLE not in archive.namelist():
        return []
    stylesheet: Any = fromstring(archive.read(ARC_STYLE))
    format_codes = dict(BUILT_IN_FORMATS)
    for element in stylesheet.iterfind("{*}numFmts"):
        custom_formats = cast(NumberFormatList, NumberFormatList.from_tree(element)).numFmt
        format_codes |= {number_format.numFmtId: number_format.formatCode for number_format in custom_formats}
    return [
        format_codes.get(style.numFmtId)
        for element in stylesheet.iterfind("{*}cellXfs")
        for style in cast(CellStyleList, CellStyleList.from_tree(element)).xf
    ]
