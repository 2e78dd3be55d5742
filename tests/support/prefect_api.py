"""A client of a Prefect server's REST API, with the operations that Prefect's UI performs."""

import time
import uuid
from functools import partial
from http import HTTPStatus

import httpx

from support.cli import wait_until

MAX_ATTEMPTS = 50
FINAL_STATE_TYPES = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")

# Each poll is a request that competes with the flow runs for the server.
poll_until = partial(wait_until, poll_interval_seconds=0.2)


class PrefectApi:
    """The API of the server at `server_url`. With a `password`, it also sends a CSRF token."""

    def __init__(self, server_url, password=None, max_attempts=MAX_ATTEMPTS):
        self._max_attempts = max_attempts
        self._client = httpx.Client(
            base_url=f"{server_url}/api",
            auth=("evalpond", password) if password else None,
            trust_env=False,
            timeout=60,
            # The server closes idle connections, which would race with the next request.
            limits=httpx.Limits(max_keepalive_connections=0),
        )
        if password:
            client_id = str(uuid.uuid4())
            csrf_token = self.request("GET", f"/csrf-token?client={client_id}")["token"]
            self._client.headers.update({"Prefect-Csrf-Client": client_id, "Prefect-Csrf-Token": csrf_token})

    def request(self, method, path, body=None):
        """Return the response's JSON, or None for 204 and 404. Retry a 503, which means a busy database."""
        for _ in range(self._max_attempts):
            response = self._client.request(method, path, json=body)
            if response.status_code != HTTPStatus.SERVICE_UNAVAILABLE:
                break
            time.sleep(0.1)
        if response.status_code in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_FOUND):
            return None
        return response.raise_for_status().json()

    def post(self, path, body):
        return self.request("POST", path, body)

    def get_deployment(self, full_name):
        return self.request("GET", f"/deployments/name/{full_name}")

    def trigger_deployment(self, full_name="run-suite/manual", job_variables=None, **parameters):
        """Create a flow run, and return its id."""
        path = f"/deployments/{self.get_deployment(full_name)['id']}/create_flow_run"
        return self.post(path, {"parameters": parameters, "job_variables": job_variables or {}})["id"]

    def list_flow_runs(self, full_name):
        """Return the deployment's flow runs, oldest first, or no runs if it does not exist."""
        if not (deployment := self.get_deployment(full_name)):
            return []
        query = {"deployments": {"id": {"any_": [deployment["id"]]}}, "sort": "EXPECTED_START_TIME_ASC"}
        return self.post("/flow_runs/filter", query)

    def list_flow_run_resources(self, resource_type, flow_run_id):
        """Return the `flow_runs`, `task_runs` or `artifacts` of one flow run."""
        return self.post(f"{resource_type}/filter", {"flow_runs": {"id": {"any_": [flow_run_id]}}})

    def get_flow_run_state(self, flow_run_id):
        return self.request("GET", f"/flow_runs/{flow_run_id}")["state"]

    def wait_for_final_state(self, flow_run_id):
        def get_final_state():
            state = self.get_flow_run_state(flow_run_id)
            return state["type"] in FINAL_STATE_TYPES and state

        return poll_until(get_final_state)

    def wait_for_completed_tasks(self, flow_run_id, count):
        """Return the task runs once `count` have completed. The server records them asynchronously."""

        def list_tasks_if_completed():
            tasks = self.list_flow_run_resources("task_runs", flow_run_id)
            return sum(task["state_type"] == "COMPLETED" for task in tasks) >= count and tasks

        return poll_until(list_tasks_if_completed)

    def start_next_scheduled_run(self, full_name):
        """Make the next run of the deployment's schedule due immediately, and return its id."""
        flow_run = poll_until(lambda: self.list_flow_runs(full_name))[0]
        assert flow_run["auto_scheduled"]
        self._set_state(flow_run["id"], {"type": "SCHEDULED", "name": "Scheduled"}, force=True)
        return flow_run["id"]

    def retry_flow_run(self, flow_run_id):
        self._set_state(flow_run_id, {"type": "SCHEDULED", "name": "AwaitingRetry"})

    def cancel_flow_run(self, flow_run_id):
        self._set_state(flow_run_id, {"type": "CANCELLING", "name": "Cancelling"})

    def _set_state(self, flow_run_id, state, force=False):
        result = self.post(f"/flow_runs/{flow_run_id}/set_state", {"state": state, "force": force})
        assert result["status"] == "ACCEPT"
