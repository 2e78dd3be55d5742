"""Helpers shared by the script that writes the warehouse fixtures and the test that reads them."""

import json

from evalpond.warehouse import database
from support.cli import query_rows

PRICE = {"input": 1, "output": 2}


def route_ticket(request):
    """Respond as a model that routes support tickets to a team, or as its judge."""
    if request.body["model"] == "grader":
        return json.dumps({"reason": "It names a team.", "score": 1})
    billing_words = ("invoice", "refund") if request.body["model"] == "new" else ("invoice",)
    return "billing" if any(word in request.prompt for word in billing_words) else "bug"


def list_table_columns():
    return [" ".join(row) for row in database.stream_rows(database.render_sql("columns.sql"))]


def read_view_rows():
    """Return the rows of every view by view name, with timestamps in UTC."""
    return {
        path.stem: [
            json.loads(row["cells"])
            for row in query_rows(
                f"SET TimeZone = 'UTC'; SELECT to_json(v) AS cells FROM {path.stem} v ORDER BY 1"
            )
        ]
        for path in sorted((database.SQL_DIRECTORY / "views").glob("*.sql"))
    }
