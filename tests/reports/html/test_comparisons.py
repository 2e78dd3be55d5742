"""The report of a run that has a baseline, in a browser."""

from dataclasses import replace
from urllib.parse import parse_qs

import pytest

from evalpond.reports.html import matrix, queries
from evalpond.reports.html.render import render_report
from evalpond.warehouse.views import query_views
from support.chromium import get_texts

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

EXAMPLES = [
    {"id": f"e&{index}", "q": index, "reference": "30", "tags": [f"t {index % 2}"]} for index in range(6)
]
TARGET = {"outputs": "outputs.jsonl", "column": "text", "fields": {"latency_ms": "ms", "cost_usd": "usd"}}
SUITE = {"evaluators": [{"type": "exact", "extract": r"\d+"}], "targets": {"bot": TARGET}}
LINK_SELECTOR = ".top-bar a, .row-details a"


def make_outputs(*day_counts):
    return [
        {"id": f"e&{index}", "text": f"Return it in {day_count} days.", "ms": 100 * (index + 1), "usd": 0.01}
        for index, day_count in enumerate(day_counts)
    ]


@pytest.fixture(scope="module")
def baseline_run(store_run):
    return store_run(SUITE, EXAMPLES, make_outputs(30, 14, 14, 30, 30, 30))


@pytest.fixture(scope="module")
def candidate_run(store_run, baseline_run):
    """The next version: example 1 improves, 2 still fails, 3 and 4 regress, and 5 has a changed input."""
    examples = [*EXAMPLES[:5], {**EXAMPLES[5], "q": "another"}]
    return store_run(SUITE, examples, make_outputs(30, 30, 14, 7, 7, 7), previous_run=baseline_run)


def get_attributes(page, selector, attribute_name):
    return [element.get_attribute(attribute_name) for element in page.locator(selector).all()]


def set_view_controls(page):
    page.check("[value=failed]")
    page.select_option("[name=tag]", "t 1")
    page.fill("#search", "e&5")


def test_results_table_with_external_baseline_has_its_column(open_report, candidate_run):
    assert get_texts(open_report(candidate_run), "#matrix thead th") == [
        "Example",
        "bot v1baseline",
        "bot v2",
    ]


@pytest.mark.parametrize("slice_size", [2, 1000])
def test_regressions_link_shows_regressed_rows(open_report, candidate_run, monkeypatch, slice_size):
    monkeypatch.setattr(matrix, "EXAMPLES_PER_SLICE", slice_size)
    page = open_report(candidate_run)
    page.click("text=See the regressions")
    page.wait_for_selector("[value=regressed]:checked")
    regressed_ids = candidate_run.run.comparisons[0].regressed_examples
    assert get_texts(page, ".row-toggle") == regressed_ids == ["e&3", "e&4"]


def test_row_details_of_regression_highlight_differences_until_disabled(open_report, candidate_run):
    page = open_report(candidate_run)
    page.click(".row-toggle:text-is('e&3')")
    assert get_texts(page, ".row-details :is(del, ins)") == ["30 ", "7 "]
    assert get_texts(page, ".extracted code") == ["30", "7"]
    page.select_option(".row-details select", "Off")
    assert get_texts(page, ".row-details :is(del, ins)") == []


@pytest.mark.parametrize(
    ("filter_name", "expected_indexes"),
    [
        pytest.param("failed", [3, 4, 2, 5], id="failed ignores the baseline's failures"),
        ("improved", [1]),
        ("disagreeing", [3, 4, 1]),
    ],
)
def test_filter_with_baseline_shows_matching_rows(open_report, candidate_run, filter_name, expected_indexes):
    page = open_report(candidate_run)
    page.check(f"[value={filter_name}]")
    assert get_texts(page, ".row-toggle") == [f"e&{index}" for index in expected_indexes]


def test_view_after_reload_is_restored_from_url(open_report, candidate_run):
    page = open_report(candidate_run)
    set_view_controls(page)
    fragment = page.evaluate("location.hash.slice(1)")
    assert parse_qs(fragment) == {"show": ["failed"], "tag": ["t 1"], "q": ["e&5"]}
    page.reload()
    assert get_texts(page, ".row-toggle") == ["e&5"]
    assert page.input_value("#search") == "e&5"


def test_tag_link_replaces_current_view(open_report, candidate_run):
    page = open_report(candidate_run)
    set_view_controls(page)
    page.click("#tags a:text-is('t 0')")
    page.wait_for_selector("[value=all]:checked")
    assert get_texts(page, ".row-toggle") == ["e&4", "e&2", "e&0"]


def test_view_with_invalid_url_parameters_shows_all_rows(open_report, candidate_run):
    page = open_report(candidate_run)
    page.goto(page.url + "#show=constructor&page=-4")
    page.reload()
    assert len(get_texts(page, ".row-toggle")) == len(EXAMPLES)


def test_results_table_over_limit_retains_regressions_first(open_report, candidate_run, monkeypatch):
    monkeypatch.setattr(matrix, "MAX_MATRIX_RESULTS", 2)
    page = open_report(candidate_run)
    assert get_texts(page, ".row-toggle") == ["e&3", "e&4"]
    assert "omits 4 results, of which 2 failed" in get_texts(page, "#omitted-results")[0]


def test_regressed_filter_without_thresholds_compares_scores(open_report, store_run):
    targets = {name: {"outputs": "examples.jsonl", "column": name} for name in "ab"}
    examples = [
        {"id": outputs, "a": outputs[0], "b": outputs[1], "reference": "y"}
        for outputs in ("yy", "yn", "ny", "nn")
    ]
    suite = {"evaluators": [{"type": "exact", "threshold": None}], "targets": targets}
    page = open_report(store_run(suite, examples))
    page.check("[value=regressed]")
    assert get_texts(page, ".row-toggle") == ["yn"]


def test_history_chart_shows_versions_up_to_reported_one(open_report, candidate_run):
    page = open_report(candidate_run)
    assert page.get_attribute("#history svg", "aria-label") == "Pass rate by version: v1 66.7%, v2 33.3%"
    assert get_texts(page, "#history .note") == ["The dataset changed between these versions."]


@pytest.mark.usefixtures("candidate_run")
def test_history_chart_of_first_version_ignores_later_ones(open_report, baseline_run):
    assert get_texts(open_report(baseline_run), "#history") == []


def test_history_chart_limited_to_one_version_is_omitted(open_report, candidate_run, monkeypatch):
    monkeypatch.setattr(queries, "MAX_HISTORY_VERSIONS", 1)
    assert get_texts(open_report(candidate_run), "#history") == []


def test_delta_chart_positions_change_on_its_axis(open_report, candidate_run):
    page = open_report(candidate_run)
    assert get_texts(page, ".delta-chart >> nth=0 >> text") == ["−100", "−50", "0", "+50", "+100"]
    assert page.get_attribute(".delta-row circle", "cx") == "40.00%"


def test_latency_histogram_counts_results_of_both_experiments(open_report, candidate_run):
    bin_titles = get_texts(open_report(candidate_run), "#latency rect title")
    assert sum(int(title.split()[0]) for title in bin_titles) == 2 * len(EXAMPLES)


def test_cost_chart_positions_targets_on_its_axis(open_report, candidate_run):
    [experiment] = candidate_run.run.experiments
    baseline_id = candidate_run.run.comparisons[0].baseline
    expensive_experiment = replace(
        experiment, id=baseline_id, version=1, target="expensive", cost_usd=4 * experiment.cost_usd
    )
    page = open_report(candidate_run, experiments=[experiment, expensive_experiment], comparisons=[])
    assert get_texts(page, "#cost li") == ["bot 33.3% for $10.00", "expensive 33.3% for $40.00"]
    assert get_attributes(page, "#cost circle", "cx") == ["25.00%", "100.00%"]


def test_provenance_queries_reproduce_reported_metrics(open_report, candidate_run):
    [experiment] = candidate_run.run.experiments
    count_rows, mean_rows, comparison_rows = (
        list(query_views(candidate_run.warehouse.directory, query)[1])
        for query in get_texts(open_report(candidate_run), "#queries pre")
    )
    [(*metrics, latency_percentiles)] = count_rows
    assert metrics == ["bot", 2, 2, 6, experiment.pass_rate, pytest.approx(experiment.cost_usd)]
    assert latency_percentiles == [experiment.p50_ms, experiment.p95_ms]
    expected_mean_row = (2, "pass_rate", None, 6, experiment.pass_rate, *experiment.pass_rate_ci)
    assert expected_mean_row in [row[1:] for row in mean_rows]
    expected_deltas = [comparison.delta for comparison in candidate_run.run.comparisons]
    assert [row[4] for row in comparison_rows] == expected_deltas


def test_write_report_adds_no_dashboard_links(open_report, candidate_run):
    page = open_report(candidate_run)
    page.click(".row-toggle")
    assert get_texts(page, LINK_SELECTOR) == []


def test_render_report_with_dashboard_urls_links_to_them(open_report, candidate_run, tmp_path):
    path = tmp_path / "dashboard_report.html"
    navigation = [("Suites", "/suites")]
    path.write_bytes(render_report(candidate_run.warehouse, candidate_run.run, navigation, "/suites/add"))
    page = open_report(candidate_run)
    page.goto(path.as_uri())
    page.click(".row-toggle")
    assert get_attributes(page, LINK_SELECTOR, "href") == [
        "/suites",
        f"/suites/add?experiment={candidate_run.run.experiments[0].id}&example=e%263",
    ]
