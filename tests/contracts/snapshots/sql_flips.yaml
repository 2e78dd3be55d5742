[example_id VARCHAR, change VARCHAR, baseline_passed DOUBLE, candidate_passed DOUBLE, baseline_output VARCHAR, candidate_output
    VARCHAR]
