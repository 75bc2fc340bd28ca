"""Running plug-in files. Only files that the user names are run, never one that a saved model or a run names."""

import importlib.util
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from spanlab.errors import InputError, require
from spanlab.io.hashing import hash_file, hash_values
from spanlab.io.paths import PACKAGE_DIRECTORY, PathLike, resolve_existing_file
from spanlab.registry.models import MODEL_SPECS


class Plugin(NamedTuple):
    source_hash: str  # of the file and the local modules that it imported
    sibling_modules: list[str]  # the names of those that it imported from its own directory


LOADED_PLUGINS: dict[Path, Plugin] = {}


def load_plugins(files: Iterable[PathLike], reload: bool = False) -> None:
    """Run each Python file. Without `reload`, a file that has run already is skipped."""
    files_by_model: dict[str, Path] = {}
    for path in dict.fromkeys(resolve_existing_file(os.fspath(file), "plugins").resolve() for file in files):
        if path in LOADED_PLUGINS and not reload:
            continue
        previous_specs = dict(MODEL_SPECS)
        LOADED_PLUGINS[path] = _run_plugin(path)
        for name, spec in MODEL_SPECS.items():
            is_defined_here = spec.config_class.__module__ == _get_module_name(path)
            if is_defined_here and spec is not previous_specs.get(name):
                other_path = files_by_model.setdefault(name, path)
                require(other_path == path, f"plugins: {other_path} and {path} both register a model called {name!r}")


def _run_plugin(path: Path) -> Plugin:
    module_spec = importlib.util.spec_from_file_location(_get_module_name(path), path)
    if module_spec is None or module_spec.loader is None:
        raise InputError(f"plugins: {path} is not a Python file")
    # Otherwise an import would return another directory's module of the same name, or this one's before an edit.
    for other_path, plugin in LOADED_PLUGINS.items():
        if other_path == path or other_path.parent != path.parent:
            for name in plugin.sibling_modules:
                sys.modules.pop(name, None)
    sys.modules[module_spec.name] = module = importlib.util.module_from_spec(module_spec)
    previous_names = set(sys.modules)
    with _allow_imports_from(path.parent):
        module_spec.loader.exec_module(module)
    sources = _find_local_sources(set(sys.modules) - previous_names)
    return Plugin(
        source_hash=hash_values([hash_file(source) for source in (path, *sources.values())]),
        sibling_modules=[name for name, source in sources.items() if source.is_relative_to(path.parent)],
    )


@contextmanager
def _allow_imports_from(directory: Path) -> Iterator[None]:
    """No bytecode is written, since Python would reuse it after an edit within the same second."""
    previous_setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(directory))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(directory))
        sys.dont_write_bytecode = previous_setting


def _get_module_name(path: Path) -> str:
    return f"spanlab_plugin_{hash_values(str(path))}"


def _find_local_sources(module_names: set[str]) -> dict[str, Path]:
    """The source files of those modules that belong neither to spanlab nor to an installed package."""
    installed = [PACKAGE_DIRECTORY, *map(Path, [sysconfig.get_path("stdlib"), site.getusersitepackages()])]
    installed += map(Path, site.getsitepackages())
    filenames = {name: inspect.getattr_static(sys.modules[name], "__file__", None) for name in sorted(module_names)}
    paths = {name: Path(filename) for name, filename in filenames.items() if isinstance(filename, str)}
    return {
        name: path for name, path in paths.items() if path.is_file() and not any(map(path.is_relative_to, installed))
    }
