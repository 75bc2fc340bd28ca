"""The import rules in docs/architecture.md."""

import ast

import pytest

from spanlab.io.paths import PACKAGE_DIRECTORY

LAYERS = [
    *("version", "errors", "progress", "io", "data", "metrics", "features", "models", "tasks", "registry", "config"),
    *("runtime", "runs", "checkpoints", "inference", "training", "analysis", "api", "cli"),
]
CONCRETE_CONFIGS = {"BiDAFConfig", "QANetConfig", "ReaderConfig", "FactsConfig"}
CONCRETE_MODULES = {f"spanlab.models.{name}" for name in ("bidaf", "qanet", "facts", "fact_encoder", "reader")}


def list_imports(layer):
    """The dotted name of everything that the layer imports, at any depth of nesting."""
    names = set()
    for path in [*PACKAGE_DIRECTORY.glob(f"{layer}.py"), *PACKAGE_DIRECTORY.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return names


def test_every_package_has_a_layer():
    names = {path.stem for path in PACKAGE_DIRECTORY.iterdir() if path.suffix == ".py" or any(path.glob("*.py"))}
    assert names - {"__init__", "__main__"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_earlier_layers(layer):
    imports = list_imports(layer)
    imported_layers = {name.split(".")[1] for name in imports if name.startswith("spanlab.")}
    assert imported_layers <= set(LAYERS[: LAYERS.index(layer) + 1])
    assert "spanlab" not in imports or layer == "cli"


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_permitted_libraries(layer):
    forbidden = {"unittest", "accelerate", "pandas", "datasets"}
    if layer not in ("config", "cli"):
        forbidden |= {"hydra", "omegaconf"}
    if layer in ("io", "data", "metrics", "config", "runs", "analysis", "api", "cli"):
        forbidden.add("torch")
    assert not forbidden & {name.partition(".")[0] for name in list_imports(layer)}


@pytest.mark.parametrize("layer", LAYERS[LAYERS.index("registry") + 1 :])
def test_layers_after_the_registry_import_no_concrete_model(layer):
    imports = [name.rpartition(".") for name in list_imports(layer)]
    assert not [name for module, _, name in imports if module in CONCRETE_MODULES or name in CONCRETE_CONFIGS]
