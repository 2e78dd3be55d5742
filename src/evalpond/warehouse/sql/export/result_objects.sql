SELECT encode(to_json(result)::VARCHAR) FROM ({results}) AS result ORDER BY position, repeat
