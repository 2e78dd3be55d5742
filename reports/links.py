"""Links to the dashboard, for alerts and Prefect artifacts."""

import os
from urllib.parse import quote

DASHBOARD_URL_ENV_VAR = "EVALPOND_DASHBOARD_URL"


def build_dashboard_url(run_id: str) -> str | None:
    """Return the URL of the run's dashboard page, or None if `EVALPOND_DASHBOARD_URL` is not set."""
    base_url = os.environ.get(DASHBOARD_URL_ENV_VAR, "").strip().rstrip("/")
    return quote(f"{base_url}/runs/{run_id}", safe=":/%[]") if base_url else None
