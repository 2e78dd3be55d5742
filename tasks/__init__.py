"""What a flow run does through Prefect: stage tasks, artifacts, events and global concurrency limits."""
