import pytest

from evalpond.reports.html.charts import Axis


@pytest.mark.parametrize("values", [[0], [1, 1], [-3, 0.2], [0.999, 1], [1e-9, 3e-9], [0, 7e12]])
def test_axis_from_values_encloses_them_in_few_ticks(values):
    axis = Axis.from_values(values)
    assert all(0 <= axis.normalize(value) <= 1 for value in values)
    assert 2 <= len(axis.ticks) <= 6
