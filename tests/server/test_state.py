from support.cli import run_python_script


def test_state_module_does_not_import_prefect():
    result = run_python_script("import sys, evalpond.server.state; print('prefect' in sys.modules)")
    assert result.stdout == "False\n"
