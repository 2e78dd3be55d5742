-- The ids of the examples that have a stored result, in dataset order.
SELECT example_id FROM {results} WHERE repeat = 0 ORDER BY position
