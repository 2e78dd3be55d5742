"""The target types: models, functions, HTTP services, combos and recorded outputs."""
