import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """Two worker processes of one thread, which listen only on the loopback address."""
    # Work stealing may move an index when the machine is busy, which would make placement untestable.
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as workers,
    ):
        yield workers


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=120)
        yield connected
