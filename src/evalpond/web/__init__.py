"""The web server of `evalpond up`: the REST API, the dashboard and the push endpoint."""
