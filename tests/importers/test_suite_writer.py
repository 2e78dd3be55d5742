import json

STRINGS = ["1e3", "1.10", "no", "True", "null", "-0", " a\n b\n\n", "a\r\u2028\x85", "#"]


def test_values_read_back_with_their_types(import_records):
    values = [*STRINGS, 1.5, 0, False]
    inputs = {"input": "q", "<<": "x", "values": values, "exponents": [1e-7, 1e22]}

    [example] = import_records("dataset.json", [{"cases": [{"inputs": inputs}]}]).dataset

    assert example.inputs == inputs
    assert json.dumps(example.inputs["values"]) == json.dumps(
        values
    )  # Unlike ==, it distinguishes 0 from False.
