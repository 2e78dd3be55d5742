SELECT * EXCLUDE (generation) FROM {calibrations}
