SELECT * EXCLUDE (generation) FROM {examples}
