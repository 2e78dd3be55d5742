"""The REST API.

OmniRoute compatibility: the paths, fields and terms under /api/evals are OmniRoute's. A "case" is an example,
and an item of `runs` is an experiment.
"""
