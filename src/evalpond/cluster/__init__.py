"""Executes the shards of a run on a Dask cluster. The process that starts the run is its driver."""
