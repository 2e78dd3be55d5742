from io import BytesIO
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from evalpond import Dataset
from evalpond.core.errors import BadInput
from evalpond.datasets.readers import excel

MAX_TAGS = 10_000


def write_workbook(path, extra_rows_xml):
    workbook, buffer = Workbook(), BytesIO()
    workbook.active.append(["question"])
    workbook.active.append(["Why?"])
    workbook.save(buffer)
    with ZipFile(buffer) as source_archive, ZipFile(path, "w") as archive:
        for part_name in source_archive.namelist():
            xml = source_archive.read(part_name).decode()
            archive.writestr(part_name, xml.replace("</sheetData>", f"{extra_rows_xml}</sheetData>"))
    return path


@pytest.fixture(autouse=True)
def low_tag_limit(monkeypatch):
    monkeypatch.setattr(excel, "_MAX_BUFFERED_TAGS", MAX_TAGS)


def test_row_over_tag_limit_raises_bad_input(tmp_path):
    path = write_workbook(tmp_path / "cases.xlsx", f"<row>{'<c/>' * 2 * MAX_TAGS}</row>")
    with pytest.raises(BadInput, match="over 10,000 XML tags"):
        Dataset.from_file(path)


def test_sheet_over_tag_limit_with_small_rows_is_read(tmp_path):
    path = write_workbook(tmp_path / "cases.xlsx", f"<row>{'<c/>' * 100}</row>" * (MAX_TAGS // 50))
    assert len(Dataset.from_file(path)) == 1
