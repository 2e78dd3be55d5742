SELECT to_json(calibration)
FROM (
    SELECT * REPLACE (
        strftime(make_timestamp(epoch_us(created_at)), '%Y-%m-%dT%H:%M:%S.%f+00:00') AS created_at
    )
    FROM {calibrations}
    ORDER BY generation DESC
    LIMIT 1
) AS calibration
