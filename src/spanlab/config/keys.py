"""Settings under dotted keys, and the groups of keys with special handling."""

from typing import Any

# Settings that change how a run executes, and not what it computes.
MEMORY_AND_SAVING_KEYS = {"trainer.save_every", "trainer.micro_tokens"}
EXECUTION_KEYS = {"device", "precision", "trainer.graphs", "trainer.compile", *MEMORY_AND_SAVING_KEYS}
CONTENT_CHECKED_KEYS = {"data.name", "data.train", "data.dev", "vectors", "init"}  # run.json has their hashes
CONFIG_GROUPS = ("model", "data", "experiment", "cluster")
PATH_KEYS = {
    *("out", "init", "resume", "checkpoint", "facts", "predictions", "no_answer_scores"),
    *("data.train", "data.dev", "vectors", "model.encoder"),
}


def flatten_settings(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten_settings(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def set_nested_value(settings: dict[str, Any], key: str, value: Any) -> None:
    *groups, name = key.split(".")
    for group in groups:
        settings = settings[group]
    settings[name] = value
