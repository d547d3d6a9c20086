import pytest
from tools import describe_machine


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_machine_info(machine_info):
    """Save the BLAS kernel and our instruction set with a run; comparisons warn if they differ."""
    machine_info["numerics"] = describe_machine()


def pytest_report_header():
    return describe_machine()
