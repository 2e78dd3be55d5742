"""Run a workload through the REST API of `evalpond up`, and print the number of correct outputs."""

import json
import os
from urllib.request import Request, urlopen

headers = {"Authorization": f"Bearer {os.environ['EVALPOND_TOKEN']}", "Content-Type": "application/json"}
request = Request(f"{os.environ['UP_URL']}/api/evals", b'{"suiteId": "sums"}', headers)
with urlopen(request) as response:
    print(json.load(response)["runs"][0]["summary"]["passed"])
