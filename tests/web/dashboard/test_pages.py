"""The HTML of the dashboard's pages, without a browser."""

import html
import re
from dataclasses import replace
from pathlib import Path

import pytest

from evalpond.warehouse.experiments import store_experiment
from support.cli import invoke_cli, query_rows, write_suite


def get_main_text(response):
    main_html = response.text.partition("<main")[2].partition(">")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main_html)).split())


def run_recorded_outputs(web, *outputs, options=()):
    """Run the suite `sums`, whose example N expects `yes N`, on `outputs`, and return the experiment."""
    examples = [
        {"id": f"e{index}", "input": f"question {index}", "reference": f"yes {index}"}
        for index in range(len(outputs))
    ]
    rows = "".join(f"e{index},{output} {index}\n" for index, output in enumerate(outputs))
    Path("outputs.csv").write_text(f"id,text\n{rows}")
    targets = {"logged": {"outputs": "outputs.csv", "column": "text"}}
    write_suite(
        name="sums", examples=examples, evaluators=["exact"], targets=targets, gate={"min_pass_rate": 0.6}
    )
    invoke_cli("run", "sums", *options)
    return web.app_state.experiment_index.list_experiments()[0]


def store_history(web):
    """Store version 1, whose gate passes, and 52 later versions on the target `a&b`, whose gates fail."""
    experiment = run_recorded_outputs(web, "yes")
    for version in range(2, 54):
        copy = replace(experiment, id=f"copy{version}", version=version, gate="fail", target="a&b")
        store_experiment(web.app_state.warehouse, copy)
    return experiment


def list_versions(web, query):
    return list(map(int, re.findall(r"<small>v(\d+)", web.client.get(f"/experiments{query}").text)))


@pytest.mark.parametrize("path", ["/", "/experiments", "/datasets"])
def test_page_of_empty_project_shows_next_steps(read_only_web, path):
    assert "Run a suite Build a suite" in get_main_text(read_only_web.client.get(path))


@pytest.mark.parametrize("path", ["/", "/experiments", "/datasets"])
def test_page_has_strict_content_security_policy(read_only_web, path):
    policy = read_only_web.client.get(path).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize(
    ("path", "expected_status", "expected_message"),
    [
        ("/nowhere", 404, "There is no page"),
        ("/runs/abcd", 404, "No finished run"),
        ("/datasets/abcd", 404, "No dataset"),
        ("/suites/show?id=../x", 404, "no suite"),
        ("/suites/edit?id=x", 404, "no saved suite"),
        ("/suites/add", 400, "Invalid URL parameter 'experiment'"),
        ("/experiments?page=x", 400, "Invalid URL parameter 'page'"),
        ("/compare?baseline=abcd", 400, "there is no experiment 'abcd'"),
    ],
)
def test_page_error_is_html(read_only_web, path, expected_status, expected_message):
    response = read_only_web.client.get(path)
    assert response.status_code == expected_status
    assert expected_message in get_main_text(response)


def test_api_error_is_json(read_only_web):
    assert "no suite" in read_only_web.client.get("/api/evals/nothing").json()["error"]


def test_unexpected_exception_returns_500_without_details(web, monkeypatch):
    monkeypatch.setattr(web.app_state.experiment_index, "list_experiments", lambda: 1 / 0)
    response = web.client.get("/")
    assert response.status_code == 500
    assert "Internal server error" in get_main_text(response)
    assert "ZeroDivision" not in response.text


def test_suite_page_of_invalid_suite_shows_error(web):
    write_suite(name="broken", dataset="absent.csv")
    assert "has an error" in get_main_text(web.client.get("/suites/show?id=broken"))


def test_scorecard_without_pass_rate_shows_mean_scores(web):
    runs = [
        {"inputs": score, "output": "x", "scores": [{"evaluatorKey": "depth", "score": score}]}
        for score in (2, 5)
    ]
    web.client.post("/v1/experiments", json={"runs": runs})
    assert "depth mean 3.50" in get_main_text(web.client.get("/"))


@pytest.mark.slow
def test_scorecard_after_partial_run_shows_only_full_experiments(web):
    run_recorded_outputs(web, "yes", "yes", "yes", "no")
    latest = run_recorded_outputs(web, "yes", "no", "no", "no")
    run_recorded_outputs(web, "yes", "yes", "yes", "yes", options=["--limit", 2])

    response = web.client.get("/")

    assert [row["experiment_id"] for row in query_rows("FROM scorecard")] == [latest.id]
    assert re.findall('href="/runs/(.*?)"', response.text) == [latest.run_id]
    assert "Pooled pass rate 25.0% 1 of 4 results Gates failing 1 of 1" in get_main_text(response)
    assert "Pass rate from 75.0% to 25.0% over 2 versions" in response.text


@pytest.mark.slow
def test_experiment_list_over_page_size_is_paginated(web):
    store_history(web)
    next_query = re.search('rel="next" href="(.*?)"', web.client.get("/experiments?target=a%26b").text)[1]
    assert list_versions(web, "?target=a%26b") == list(range(53, 3, -1))
    assert list_versions(web, html.unescape(next_query)) == [3, 2]
    assert list_versions(web, "?page=99") == [3, 2, 1]


@pytest.mark.slow
def test_experiment_list_with_filters_shows_only_matches(web):
    dataset_version = store_history(web).dataset_version
    assert list_versions(web, f"?status=pass&suite=sums&dataset={dataset_version}") == [1]
    for query in ("?suite=other", "?dataset=other", "?status=errors"):
        assert list_versions(web, query) == []


@pytest.mark.slow
def test_comparison_shows_report_without_storing_it(web):
    baseline = run_recorded_outputs(web, *["yes"] * 8)
    run_recorded_outputs(web, *["no"] * 7, "yes")
    paths_before = sorted(web.app_state.warehouse.directory.rglob("*"))

    response = web.client.get("/compare", params={"baseline": baseline.id, "candidate": "sums/logged"})

    assert "logged v2 is worse than logged v1" in get_main_text(response)
    assert sorted(web.app_state.warehouse.directory.rglob("*")) == paths_before


def test_comparison_of_experiment_with_itself_returns_400(web):
    experiment = run_recorded_outputs(web, "yes")
    assert web.client.get(f"/compare?baseline={experiment.id}&candidate=sums/logged").status_code == 400


def test_example_pages_include_examples_beyond_preview(web):
    version = run_recorded_outputs(web, *["yes"] * 203).dataset_version
    assert f"sums {version} 203" in get_main_text(web.client.get("/datasets"))
    for path in (f"/datasets/{version}?page=5", "/suites/show?id=sums&page=5"):
        assert re.findall(r"Reference yes (\d+)", get_main_text(web.client.get(path))) == [
            "200",
            "201",
            "202",
        ]
