"""Planning, execution and analysis of a run, independent of Prefect."""
