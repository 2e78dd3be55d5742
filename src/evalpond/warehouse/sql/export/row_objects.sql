SELECT encode(to_json(stored_row)::VARCHAR) FROM (SELECT * EXCLUDE (generation) FROM {rows}) AS stored_row
