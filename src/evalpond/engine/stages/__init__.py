"""The five stages of a run, and the interface through which they are executed."""
