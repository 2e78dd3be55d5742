import sys

import pytest

from evalpond.cluster.client import connect_to_cluster
from evalpond.core.errors import BadInput


def test_connect_to_cluster_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "prefect_dask.client", None)
    with pytest.raises(BadInput, match=r"evalpond\[dask\]"), connect_to_cluster("unused"):
        pass
