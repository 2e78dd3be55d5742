"""The state of a run in progress: its context, journals, scheduling and budget."""
