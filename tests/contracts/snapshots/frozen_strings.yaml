# Maintained by hand: fragments of string literals, with their quotes.
states: ['"GateFailed"', '"BadInput"', '"Inconclusive"', '"Incomplete"', '"Interrupted"', '"Missed"']
events: ['"evalpond.run.broken"', '"evalpond.gate.failed"', '"evalpond.gate.inconclusive"', '"evalpond.regression"']
deployments: ['"manual"', '"evalpond-up"', '"evalpond-up:{', '"The schedule in `{']
environment: ['"EVALPOND_HOME"', '"EVALPOND_TOKEN"', '"EVALPOND_DASHBOARD_URL"', '"EVALPOND_PUSH_URL"', '"EVALPOND_PUSH_KEY"']
files: ['"up.json"', '"saved-suites"', '"prefect-start"', '"prefect-port-{', '"dataset-{', '"run-{']
deletion: ['"An experiment that this verdict rested on has since been deleted."']
left_out:
  - '"unpaired"'
  - '"changed_example"'
  - '"changed_evaluator"'
  - '"no_value"'
  - '"no_answers"'
  - '"not_judged"'
  - '"queued"'
  - '"reused"'
  - '"unknown_cost"'
error_kind:
  - '"timeout"'
  - '"connection"'
  - '"rate_limit"'
  - '"server"'
  - '"bad_reply"'
  - '"auth"'
  - '"quota"'
  - '"unknown_model"'
  - '"exception"'
  - '"bad_request"'
  - '"missing_output"'
