results:
  available:
    error_kind: null
    outcome: passed
    status: ok
  unavailable:
    error_kind: server
    outcome: error
    status: error
run:
  exit_code: 3
  status: incomplete
