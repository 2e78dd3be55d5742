"""A judge's agreement with labels: the output of `evalpond calibrate`, and the notes in a run's summary."""

from collections.abc import Iterator, Sequence

from evalpond.core.formatting import (
    escape_to_single_line,
    format_rate,
    format_rate_interval,
    format_table,
    format_usd,
    pluralize,
    truncate_middle,
)
from evalpond.core.summary import ExperimentSummary, Interval
from evalpond.reports.console import Console
from evalpond.stats.agreement import Agreement, Calibration, Disagreement, compute_judge_hash
from evalpond.warehouse.experiments import find_latest_calibration
from evalpond.warehouse.warehouse import Warehouse

_MAX_DISPLAYED_DISAGREEMENTS = 10
_MAX_REASON_LENGTH = 400
_LABEL_WIDTH = 15


def build_calibration_notes(warehouse: Warehouse, experiments: Sequence[ExperimentSummary]) -> list[str]:
    """Return a sentence for each judge of `experiments` that was calibrated with the same configuration."""
    configs_by_identity = {
        (config["name"], compute_judge_hash(config)): config
        for experiment in experiments
        for config in experiment.config["evaluators"]
    }
    names = [name for name, _ in configs_by_identity]
    notes = []
    for (name, _), config in configs_by_identity.items():
        if calibration := find_latest_calibration(warehouse, config):
            experiment_labels = ", ".join(
                experiment.label for experiment in experiments if config in experiment.config["evaluators"]
            )
            unique_name = name if names.count(name) == 1 else f"{name} (in {experiment_labels})"
            notes.append(_format_note(unique_name, calibration))
    return notes


def print_calibration(calibration: Calibration) -> None:
    """Print the agreement metrics, the best threshold and the first disagreements to stdout."""
    console = Console()
    examples_text = pluralize(calibration.n, "labeled example")
    title = f"{calibration.evaluator} against {calibration.label}: {examples_text}"
    console.print_lines(console.wrap_text(title))
    rows = [["", "", "95% CI", ""], *_iter_metric_rows(calibration)]
    console.print_lines(["", *format_table(rows, right_aligned_columns=[1]), ""])
    for footnote in _iter_footnotes(calibration):
        console.print_lines(console.wrap_text(footnote))
    if disagreement_count := calibration.n - calibration.agreed:
        heading = pluralize(disagreement_count, "disagreement")
        if disagreement_count > _MAX_DISPLAYED_DISAGREEMENTS:
            heading += f", {_MAX_DISPLAYED_DISAGREEMENTS} shown (--json lists more)"
        console.print_lines(["", heading])
    for disagreement in calibration.disagreements[:_MAX_DISPLAYED_DISAGREEMENTS]:
        console.print_lines(_format_disagreement(console, disagreement))


def _format_note(judge_name: str, calibration: Calibration) -> str:
    errors_text = f" {calibration.errors:,} more got no verdict." if calibration.errors else ""
    return (
        f"{judge_name} agreed with {calibration.agreed:,} of {pluralize(calibration.n, 'label')} "
        f"({format_rate_interval(calibration.agreement_ci)}) "
        f"in {calibration.suite} on {calibration.created_at[:10]}: "
        f"kappa {_format_kappa(calibration.kappa)}, "
        f"true positive rate {format_rate(calibration.true_positive_rate)}, "
        f"true negative rate {format_rate(calibration.true_negative_rate)}.{errors_text}"
    )


def _iter_metric_rows(calibration: Calibration) -> Iterator[list[str]]:
    """Yield rows of a name, a value, its interval and the counts behind it."""
    yield from _build_agreement_rows("Agreement", calibration)
    is_pairwise = calibration.between_orders is not None
    positive_label, negative_label = ("candidate", "baseline") if is_pairwise else ("pass", "fail")
    yield [
        "True positive rate",
        format_rate(calibration.true_positive_rate),
        format_rate_interval(calibration.true_positive_rate_ci),
        f"of {calibration.positives:,} labeled {positive_label}",
    ]
    yield [
        "True negative rate",
        format_rate(calibration.true_negative_rate),
        format_rate_interval(calibration.true_negative_rate_ci),
        f"of {calibration.negatives:,} labeled {negative_label}",
    ]
    order_agreements = {
        "In the given order": calibration.given_order,
        "In the swapped order": calibration.swapped_order,
        "Between the orders": calibration.between_orders,
    }
    for name, agreement in order_agreements.items():
        if agreement:
            yield from _build_agreement_rows(name, agreement)


def _build_agreement_rows(name: str, agreement: Agreement) -> list[list[str]]:
    counts_text = f"{agreement.agreed:,} of {agreement.n:,}"
    return [
        [name, format_rate(agreement.agreement), format_rate_interval(agreement.agreement_ci), counts_text],
        ["  kappa", _format_kappa(agreement.kappa), _format_kappa_interval(agreement.kappa_ci), ""],
    ]


def _iter_footnotes(calibration: Calibration) -> Iterator[str]:
    threshold, best_threshold = calibration.threshold, calibration.best_threshold
    if best_threshold is None:
        if not calibration.between_orders:
            yield "All labels are the same, so no threshold is best. Label both passes and fails."
    elif best_threshold == threshold:
        yield f"The best threshold is the current one, {threshold:g}."
    else:
        yield (
            f"The best threshold is {best_threshold:g}, instead of {threshold:g}. It agrees with "
            f"{format_rate(calibration.best_threshold_agreement)} of these labels, which it was fitted to."
        )
    if calibration.unlabelled or calibration.errors:
        yield (
            f"Left out: {calibration.unlabelled:,} without a label, {calibration.errors:,} without a verdict."
        )
    yield f"The judge saw the inputs: {', '.join(calibration.inputs) or '(none)'}."
    yield f"Judge cost: {format_usd(calibration.cost_usd)}."


def _format_disagreement(console: Console, disagreement: Disagreement) -> Iterator[str]:
    yield (
        f"  {escape_to_single_line(disagreement.example_id)}: "
        f"labeled {disagreement.label}, judged {disagreement.verdict} ({disagreement.score:g})"
    )
    texts = {"input": disagreement.input}
    if disagreement.baseline_output is None:
        texts["output"] = disagreement.output
    else:
        texts |= {"baseline": disagreement.baseline_output, "candidate": disagreement.output}
    for name, text in texts.items():
        label = f"    {name}:".ljust(_LABEL_WIDTH)
        yield label + truncate_middle(escape_to_single_line(text or "(empty)"), console.width - len(label))
    reason = truncate_middle(disagreement.reason or "", _MAX_REASON_LENGTH)
    yield from console.wrap_text(reason, "    why:".ljust(_LABEL_WIDTH))


def _format_kappa(kappa: float | None) -> str:
    return "undefined" if kappa is None else f"{kappa:z.4f}"


def _format_kappa_interval(interval: Interval | None) -> str:
    return " to ".join(f"{bound:z.2f}" for bound in interval or ())
