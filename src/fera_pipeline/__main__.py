"""`python -m fera_pipeline`: `kedro run` for the project in the current directory."""

from typing import Any

from kedro.framework.project import configure_project


def main(*args: Any, **kwargs: Any) -> Any:
    configure_project("fera_pipeline")
    from fera_pipeline.cli.kedro_run import run

    return run(*args, **kwargs)


if __name__ == "__main__":
    main()
