"""`fera viz`: kedro-viz, without its requests to the package index and for web fonts."""

import logging
import re
import warnings
from pathlib import Path
from typing import Any

import click

from fera_pipeline.core.errors import InputError, format_install_hint

_SECURITY_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


def create_viz_app(project: Path, data_dir: Path | None) -> Any:
    """Return kedro-viz's web application for `project`, with the previews in `data_dir`."""
    try:
        from kedro_viz.server import load_and_populate_data
    except ImportError:
        raise InputError(f"This needs kedro-viz. {format_install_hint('kedro-viz')}") from None
    from fastapi.responses import HTMLResponse, JSONResponse
    from kedro_viz.api.apps import create_api_app_from_project
    from kedro_viz.api.rest.responses.version import get_static_version_response

    load_and_populate_data(project, extra_params={"data_dir": str(data_dir)} if data_dir else {})
    app = create_api_app_from_project(project)

    @app.middleware("http")
    async def remove_remote_requests(request: Any, call_next: Any) -> Any:
        if request.url.path == "/api/version":
            return JSONResponse(get_static_version_response().model_dump())
        response = await call_next(request)
        if not response.headers.get("content-type", "").startswith("text/html"):
            return response
        # The security policy does not cover a `preconnect` link.
        page = b"".join([chunk async for chunk in response.body_iterator])
        page = re.sub(rb'<link[^>]*href="https:[^>]*>', b"", page)
        return HTMLResponse(page, headers={"Content-Security-Policy": _SECURITY_POLICY})

    return app


@click.command()
@click.argument("data_dir", required=False, type=click.Path(path_type=Path))
@click.option("--port", type=click.IntRange(1, 65535), default=4141, show_default=True)
def viz(data_dir: Path | None, port: int) -> None:
    """Show this project's pipelines, with previews from DATA_DIR, to this machine only."""
    from kedro.utils import find_kedro_project

    if not (project := find_kedro_project(Path.cwd())):
        raise InputError(f"{Path.cwd()} is not in a Kedro project. `fera init DIR` creates one.")
    if data_dir and not (data_dir := data_dir.expanduser().resolve()).is_dir():
        raise InputError(f"{data_dir} is no directory. Give the data_dir of a run.")
    with warnings.catch_warnings(action="ignore"):  # FastAPI's, about kedro-viz's code
        app = create_viz_app(project, data_dir)
    # It warns that `kedro run` wrote no events: its hooks are off, as they write outside data_dir.
    logging.getLogger("kedro_viz").setLevel(logging.ERROR)
    import uvicorn

    click.echo("kedro-viz is starting; Ctrl-C ends it. The pipelines are at")
    click.echo(f"http://127.0.0.1:{port}/?expandAllPipelines=true")
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")
