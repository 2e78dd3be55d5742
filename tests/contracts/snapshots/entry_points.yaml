console_scripts:evalpond: evalpond.cli:main
pytest11:evalpond: evalpond.pytest_plugin
