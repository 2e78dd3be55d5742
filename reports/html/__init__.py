"""The HTML report: its queries, charts and rendering. The templates and SQL are in the parent package."""
