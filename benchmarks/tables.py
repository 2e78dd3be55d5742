"""The tables of docs/performance.md. Each maps workload names to the names of the commands to time."""

OTHER_TOOLS = ("pydantic-evals", "inspect")
INTERFACES = ("cli", "python", "pytest", "flow", "rest")
READ_COMMANDS = ("sql", "report", "compare", "export", "export-jsonl", "load-export")

TABLES = {
    "peers": dict.fromkeys(("10", "2k", "20k"), ("cli", *OTHER_TOOLS)),
    "floors": {"slow": ("cli", "flow", *OTHER_TOOLS), "limited": ("cli", "flow")},
    "interfaces": dict.fromkeys(("10", "2k", "20k"), INTERFACES),
    "inputs": dict.fromkeys(("long", "non-latin", "uneven"), ("cli", *OTHER_TOOLS))
    | dict.fromkeys(("own-price", "targets", "judge", "stream"), ("cli",)),
    "commands": {
        "10": ("help", "import", *READ_COMMANDS),
        "2k": ("resume", "baseline"),
        "20k": READ_COMMANDS,
    },
    "scale": dict.fromkeys(("100k", "1m"), ("cli", "baseline")),
}
