path: journals/calibration-4a86ec244280dc3e/judge/0.journal
requests:
  a884a8471375f597: 9e35b32abfcbe8da
  afa25fad11cceae4: '4745891144978559'
