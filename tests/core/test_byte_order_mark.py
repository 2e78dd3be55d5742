import gzip

import pytest

from evalpond.core.files import open_text


@pytest.mark.parametrize("encoding", ["utf-16-le", "UTF-16BE", "utf-32-le"])
@pytest.mark.parametrize("prefix", ["", "\ufeff"], ids=["no_mark", "mark"])
@pytest.mark.parametrize(("file_name", "compress"), [("a.csv", bytes), ("a.csv.gz", gzip.compress)])
def test_open_text_with_explicit_byte_order_omits_mark(tmp_path, encoding, prefix, file_name, compress):
    path = tmp_path / file_name
    path.write_bytes(compress(f"{prefix}café".encode(encoding)))
    with open_text(path, encoding) as stream:
        assert stream.read() == "café"
        stream.seek(0)
        assert stream.read() == "café"
