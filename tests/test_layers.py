"""Each package imports only those below it. Lazy and type-only imports count."""

import ast
from pathlib import Path

import pytest

import fera_pipeline

SOURCE_ROOT = Path(fera_pipeline.__file__).parent
LAYERS = """
    cli pipelines datasets apps studies inference results experiments training evaluation
    reporting models store labels corpora vision core
""".split()  # noqa: SIM905
FORBIDDEN_LOWER_LAYERS = {
    "inference": {"training", "experiments"},
    "results": {"training", "experiments"},
    "studies": {"inference", "training", "experiments"},
}
FRAMEWORK_LAYERS = {"cli", "pipelines", "datasets"}
FRAMEWORKS = {"kedro", "kedro_datasets", "kedro_mlflow", "kedro_viz", "mlflow"}


def find_imports(source):
    """Yield the dotted name of everything that `source` imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def is_allowed(layer, imported):
    package, *modules = imported.split(".")
    if package != "fera_pipeline":
        return bool(package) and (package not in FRAMEWORKS or layer in FRAMEWORK_LAYERS)
    lower_layers = set(LAYERS[LAYERS.index(layer) :]) - FORBIDDEN_LOWER_LAYERS.get(layer, set())
    return modules[:1] == ["__version__"] or bool(lower_layers.intersection(modules[:1]))


def test_every_package_is_a_layer():
    assert {path.parent.name for path in SOURCE_ROOT.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_lower_layers(layer):
    violations = [
        f"{path.relative_to(SOURCE_ROOT)} imports {imported}"
        for path in (SOURCE_ROOT / layer).rglob("*.py")
        for imported in find_imports(path.read_bytes())
        if not is_allowed(layer, imported)
    ]
    assert violations == []


@pytest.mark.parametrize(
    "source",
    [
        "def load():\n    from fera_pipeline.cli import main",
        "import fera_pipeline.training.loop",
        "from fera_pipeline import analyze",
        "from ..studies import design",
        "import mlflow.pyfunc",
    ],
)
def test_each_form_of_violation_is_detected(source):
    assert [is_allowed("inference", imported) for imported in find_imports(source)] == [False]
