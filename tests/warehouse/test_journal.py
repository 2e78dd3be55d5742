from evalpond.warehouse.journal import Journal


def test_journal_truncated_at_any_byte_loses_only_its_last_entry(tmp_path):
    journal = Journal(tmp_path / "journal")
    journal.append({"text": "first"})
    first_entry_size = journal.path.stat().st_size
    journal.append({"text": "é\n🙂", "inner": {"n": 12}})
    journal.close()
    content = journal.path.read_bytes()
    for size in range(first_entry_size, len(content)):
        journal.path.write_bytes(content[:size])
        journal.append({"text": "last"})
        journal.close()
        assert list(journal.iter_entries()) == [{"text": "first"}, {"text": "last"}]
