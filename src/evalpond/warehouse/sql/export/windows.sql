-- The first and last position of each window of results.
SELECT min(position), max(position) FROM {results} GROUP BY position // {window_size} ORDER BY 1
