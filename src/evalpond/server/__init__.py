"""The service behind `evalpond up`: a Prefect server and the runner of its deployments."""

# Imported for its side effect: it disables Prefect's analytics before any module here imports Prefect.
import evalpond.flows  # noqa: F401
