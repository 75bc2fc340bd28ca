"""Progress bars for a terminal or a notebook. Under torchrun only the main process shows them."""

import os
import pkgutil
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib.util import find_spec
from typing import Any

from tqdm import tqdm


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def create_progress_bar(name: str, unit: str, items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """By default it appears after 2 seconds, and is removed when it finishes."""
    options = {"delay": 2, "leave": False, "unit": unit} | options
    if not is_main_process():
        return _get_bar_class(use_widget=False)(items, name, disable=True, **options)
    if not _is_in_notebook():  # disable=None hides the bar unless stderr is a terminal
        return _get_bar_class(use_widget=False)(items, name, disable=None, dynamic_ncols=True, **options)
    return _get_bar_class(use_widget=bool(find_spec("ipywidgets")))(items, name, file=sys.stdout, **options)


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@cache
def _get_bar_class(use_widget: bool) -> Callable[..., tqdm]:
    """A subclass without tqdm's monitor thread, which would outlive the bar."""
    base_class = pkgutil.resolve_name("tqdm.notebook:tqdm") if use_widget else tqdm
    return type("ProgressBar", (base_class,), {"monitor_interval": 0})
