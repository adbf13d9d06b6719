"""This project's own code: a head, a loss and a Kedro node."""

import fera_pipeline  # noqa: F401 (it turns the libraries' telemetry off before they load)
