from io import BytesIO
from zipfile import ZipFile

import pytest
from openpyxl import Workbook
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS

from evalpond import Dataset
from evalpond.core.errors import BadInput


def write_strict_workbook(path):
    workbook, buffer = Workbook(), BytesIO()
    workbook.active.append(["question"])
    workbook.active.append(["Why?"])
    workbook.save(buffer)
    with ZipFile(buffer) as source_archive, ZipFile(path, "w") as strict_archive:
        for part_name in source_archive.namelist():
            xml = source_archive.read(part_name).decode()
            xml = xml.replace(SHEET_MAIN_NS, "http://purl.oclc.org/ooxml/spreadsheetml/main")
            xml = xml.replace(REL_NS, "http://purl.oclc.org/ooxml/officeDocument/relationships")
            strict_archive.writestr(part_name, xml)


@pytest.mark.filterwarnings("error")
def test_strict_open_xml_workbook_error_names_file_type(tmp_path):
    path = tmp_path / "cases.xlsx"
    write_strict_workbook(path)
    with pytest.raises(BadInput, match=r"Strict Open XML Spreadsheet.*Excel Workbook"):
        Dataset.from_file(path)
