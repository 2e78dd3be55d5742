dataset: labels.csv
evaluators:
  - {type: judge, criteria: Is it helpful}
