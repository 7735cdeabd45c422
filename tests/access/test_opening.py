import numpy as np
import pandas as pd
import pytest

import covercube
from tests.stores import job_at, publish


def test_stores_tables_and_metrics_open_by_name_or_by_path(tmp_path, runner):
    table = pd.DataFrame({"zone": ["=1+1"], "mean": [0.5]})
    with job_at(tmp_path, runner) as job:
        publish(job, {"sand": [[1.0, np.nan]]})
        publish(job, {"quantile": [[5.0, 6.0]]}, store="benchmark")
        job.write_table("benchmark", table)
        job.write_table("alerts", table)
        job.write_metrics("forecast", {"mae": 2.5})
    np.testing.assert_equal(covercube.open(tmp_path)["sand"].to_numpy(), [[1, np.nan]])
    assert "quantile" in covercube.open(tmp_path, "benchmark").data_vars
    assert "quantile" in covercube.open(f"{tmp_path}/benchmark.zarr/").data_vars
    for arguments in ((tmp_path, "Alerts"), (tmp_path, "tables/benchmark"), (tmp_path / "tables/alerts.csv",)):
        pd.testing.assert_frame_equal(covercube.open(*arguments), table)
    assert covercube.open(tmp_path, "metrics/forecast") == {"mae": 2.5}
    with pytest.raises(covercube.InputError, match="Did you mean 'tables/alerts'"):
        covercube.open(tmp_path, "tables/alert")
    with pytest.raises(covercube.InputError, match=r"no store 'forecast'.*It has: cube, benchmark"):
        covercube.open(tmp_path, "forecast")
