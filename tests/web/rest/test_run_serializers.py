from evalpond.warehouse.warehouse import Warehouse
from evalpond.web.dependencies import AppState
from evalpond.web.rest.run_serializers import RunSerializer
from support.web import AUTH_TOKEN, InProcessFlowRunBackend


def test_serialize_recent_runs_of_another_app_keeps_cached_results(web, tmp_path):
    web.client.post(
        "/api/evals", json={"suiteId": "golden-set", "outputs": {"gs-01": "hi"}}
    ).raise_for_status()
    [first_run] = RunSerializer(web.app_state, ()).serialize_recent_runs()
    other_app_state = AppState(Warehouse(tmp_path / "other"), InProcessFlowRunBackend(), AUTH_TOKEN)

    RunSerializer(other_app_state, ()).serialize_recent_runs()

    [second_run] = RunSerializer(web.app_state, ()).serialize_recent_runs()
    assert second_run["results"] is first_run["results"]
