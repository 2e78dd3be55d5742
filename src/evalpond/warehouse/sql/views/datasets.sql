SELECT * EXCLUDE (generation) FROM {datasets}
