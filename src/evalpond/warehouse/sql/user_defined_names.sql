-- The tables and views that lack the comment with which evalpond marks its views.
SELECT lower(table_name)
FROM information_schema.tables
WHERE table_schema = 'main' AND table_comment IS DISTINCT FROM ?
