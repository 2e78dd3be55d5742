"""Hashes and identities that stored data depends on.

Where a hash covers the server's port, the snapshot holds its input, and the test recomputes the hash.
"""

import json
from hashlib import blake2b

import pytest

from contracts.snapshot import assert_matches_snapshot, load_snapshot, to_compact_json
from support.cli import invoke_cli
from support.provider_responses import RESPONSES_BY_PROVIDER

pytestmark = pytest.mark.xdist_group("contracts")


def compute_hash(project, text, digest_size):
    return blake2b(text.replace("ORIGIN", project.origin).encode(), digest_size=digest_size).hexdigest()


def parse_json_column(value):
    return json.loads(value) if isinstance(value, str) else value


def get_evaluator_hashes(project, suite):
    rows = project.query_run(suite, "evaluator, evaluator_hash", "scores")
    return {row["evaluator"]: row["evaluator_hash"] for row in rows}


def get_configs(project, suite):
    rows = project.query_run(suite, "target, config", "experiments")
    return {row["target"]: parse_json_column(row["config"]) for row in rows}


def serialize_evaluators(project, suite, target):
    configs = get_configs(project, suite)[target]["evaluators"]
    return {config["name"]: project.mask_origin(to_compact_json(config)) for config in configs}


def test_evaluator_hashes_match_snapshot(project):
    assert_matches_snapshot("evaluator_hashes", get_evaluator_hashes(project, "evaluators"))


def test_model_evaluator_configs_match_snapshot(project):
    assert_matches_snapshot("model_evaluator_configs", serialize_evaluators(project, "models", "function"))


@pytest.mark.parametrize("name", ["judge", "similarity"])
def test_model_evaluator_hash_equals_hash_of_snapshot_config(project, name):
    expected = compute_hash(project, load_snapshot("model_evaluator_configs")[name], 8)
    assert get_evaluator_hashes(project, "models")[name] == expected


def test_judge_request_texts_match_snapshot(project):
    log_path = project.directory / "judge_requests.jsonl"
    log_path.unlink(missing_ok=True)
    invoke_cli("rescore", project.run_suite("evaluators")["run_id"])
    texts = [
        "\n".join(f"[{message['role']}]\n{message['content']}" for message in json.loads(line))
        for line in log_path.read_text("utf-8").splitlines()
    ]
    # Judges score each target's output. The requests for the candidate include every template.
    requests = {
        compute_hash(project, text, 4): text for text in texts if "Paris!" in text or "Paris\n" not in text
    }
    assert_matches_snapshot("judge_requests", requests)


def test_dataset_versions_and_example_hashes_match_snapshot(project):
    versions = {
        "inline": project.run_suite("datasets")["experiments"][0]["dataset_version"],
        "csv": project.invoke_json("calibrate", "calibration.yaml")["dataset_version"],
    }
    rows = project.query_run("datasets", "example_id, example_hash", "results")
    hashes = {row["example_id"]: row["example_hash"] for row in rows}
    assert_matches_snapshot("dataset_hashes", {"versions": versions, "example_hashes": hashes})


def test_target_configs_match_snapshot(project):
    configs = {
        target: project.mask_origin(to_compact_json(config["target"]))
        for target, config in get_configs(project, "targets").items()
    }
    assert_matches_snapshot("target_configs", configs)


def test_target_identities_match_snapshot(project):
    manifest_path = project.data_directory / "manifests" / f"{project.run_suite('targets')['run_id']}.json"
    identities = {
        target: project.mask_origin(to_compact_json(experiment["identity"]))
        for target, experiment in json.loads(manifest_path.read_bytes())["experiments"].items()
    }
    assert_matches_snapshot("target_identities", identities)


def test_model_requests_match_snapshot(project):
    project.run_suite("targets")
    requests = {
        provider: f"ORIGIN{request.path} {to_compact_json(request.body)}"
        for request in project.endpoint.requests
        if (provider := request.path.split("/")[1]) in RESPONSES_BY_PROVIDER
    }
    assert_matches_snapshot("model_requests", requests)


def test_request_hashes_equal_hashes_of_snapshot_requests(project):
    """`--reuse` matches on `request_hash`. A combo has its first member's, and other targets have none."""
    expected = {
        name: compute_hash(project, text, 16) for name, text in load_snapshot("model_requests").items()
    }
    expected |= {"combo": expected["openai"], "function": None, "service": None, "recorded": None}
    rows = project.query_run(
        "targets", "target, request_hash", "results JOIN experiments USING (experiment_id)"
    )
    assert {row["target"]: row["request_hash"] for row in rows} == expected


def test_calibration_judge_hash_matches_snapshot(project):
    calibration = project.invoke_json("calibrate", "calibration.yaml")
    assert_matches_snapshot("calibration_judge_hash", {"judge_hash": calibration["judge_hash"]})


def test_calibration_journal_keys_match_snapshot(project, monkeypatch):
    with monkeypatch.context() as patch:
        # A complete calibration deletes its journal.
        patch.setattr("shutil.rmtree", lambda *args, **kwargs: None)
        project.invoke_json("calibrate", "calibration.yaml")
    [journal_path] = project.data_directory.glob("journals/calibration-*/*/*.journal")
    entries = [json.loads(line) for line in journal_path.read_text("utf-8").splitlines() if line]
    journal = {
        "path": journal_path.relative_to(project.data_directory).as_posix(),
        "requests": {entry["example_id"]: entry["request"] for entry in entries if "request" in entry},
    }
    assert_matches_snapshot("calibration_journal", journal)
