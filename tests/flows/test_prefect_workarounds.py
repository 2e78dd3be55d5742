"""The workarounds against the installed Prefect. A failure here means that its internals have changed."""

import logging
from uuid import uuid4

import pytest
from prefect import flow_engine
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import FailedRun
from prefect.logging.loggers import flow_run_logger
from prefect.states import Failed

from evalpond.flows.prefect_workarounds import suppress_failed_state_traceback
from evalpond.flows.stored_flows import resume


def capture_engine_records(monkeypatch, run_flow_sync, error_type):
    """Return the records that pass the filter when Prefect's engine fails in `run_flow_sync`."""
    records = []
    logger = logging.getLogger("prefect.flow_runs")
    monkeypatch.setattr(logger, "filters", [])
    suppress_failed_state_traceback()
    logger.addFilter(records.append)  # It returns None, so no handler receives the record.
    monkeypatch.setattr(flow_engine, "run_flow_sync", run_flow_sync)
    with pytest.raises(error_type):
        flow_engine.run_flow(resume, parameters={}, error_logger=flow_run_logger(FlowRun(flow_id=uuid4())))
    return records


def test_suppress_failed_state_traceback_drops_record_of_failed_state(monkeypatch):
    assert capture_engine_records(monkeypatch, lambda **_: Failed(message="gate").result(), FailedRun) == []


def test_suppress_failed_state_traceback_keeps_record_of_other_exception(monkeypatch):
    [record] = capture_engine_records(monkeypatch, lambda **_: 1 / 0, ZeroDivisionError)
    assert record.exc_info[0] is ZeroDivisionError
