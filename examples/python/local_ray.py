"""Settings under which a Ray on this machine stays on it. Import this before Ray itself."""

import contextlib
import os
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# Despite its name: use the loopback address, instead of finding one by a route to the internet.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"


@contextlib.contextmanager
def no_cloud_detection() -> Iterator[None]:
    """Start Ray inside this, with include_dashboard=False.

    Even without usage statistics, Ray asks three clouds' metadata services where it runs, unless a
    file in its home folder says so. It is given a home folder of its own, with that file.
    """
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        with mock.patch.dict(os.environ, HOME=home, PYTHONUSERBASE=site.getuserbase()):
            yield
