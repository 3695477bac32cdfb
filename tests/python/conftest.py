import gc
import os

import pytest
from hypothesis import HealthCheck, settings

gc.set_threshold(50_000)  # with dbt and pandas imported, each full collection is slow
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def clean_environment():
    """A developer's own channels and dbt settings must not reach the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("DQ_", "DBT_", "AWS_")) and "_TEST_" not in name]:
            patch.delenv(name)
        patch.setenv("DO_NOT_TRACK", "1")
        yield
