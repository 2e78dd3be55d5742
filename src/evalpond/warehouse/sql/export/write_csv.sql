-- A leading apostrophe stops a spreadsheet from evaluating text as a formula. A negative number is not escaped.
CREATE TEMP MACRO escape_formula(cell) AS if(
    regexp_matches(cell, '^([\t\r]|\s*[-=+@＝＋－＠])') AND NOT regexp_full_match(cell, '-\d+(\.\d+)?'),
    '''' || cell,
    cell
);

COPY ({query}) TO {file} (FORMAT csv, HEADER {header})
