[pid, prefect_port]
