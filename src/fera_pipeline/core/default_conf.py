"""The location of the default Kedro configuration."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package; in a checkout it is beside src/.
DEFAULT_CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
