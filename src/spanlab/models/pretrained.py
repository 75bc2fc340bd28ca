"""Building a transformers question-answering model, with all of its pretrained encoder or not at all."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForQuestionAnswering
from transformers.initialization import no_init_weights
from transformers.models.auto.modeling_auto import MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES
from transformers.utils.logging import EmptyTqdm

from spanlab.errors import InputError, require
from spanlab.features.piece_inputs import SubwordFeaturizer
from spanlab.io.checkpoint_errors import translate_checkpoint_errors

DROPOUT_KEY = re.compile(r"(?!classifier_).*(dropout|pdrop)")  # each family has its own names for the encoder's rates
# A checkpoint's labels and output format belong to the task that it was saved for.
TASK_KEYS = ("id2label", "label2id", "num_labels", "problem_type", "return_dict", "torchscript", "output_attentions")
CLASSIFIER_SUFFIXES = ("ForSequenceClassification", "ForTokenClassification", "ForMultipleChoice")


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Hides its progress bar, and its report of missing weights, which is checked here instead."""
    verbosity = transformers.logging.get_verbosity()
    hook = transformers.logging.set_tqdm_hook(lambda _, arguments, options: EmptyTqdm(*arguments, **options))
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(hook)


@silence_transformers()
def build_pointer_model(featurizer: SubwordFeaturizer, dropout: float) -> tuple[Any, bool]:
    """The model, and whether its start and end pointers are trained."""
    name, family = featurizer.pretrained or "this encoder", featurizer.encoder.get("model_type")
    require(
        family in MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES,
        f"{name} has model_type={family}, for which transformers has no question-answering class",
    )
    # Keys that choose an implementation can name code on the hub, which an untrusted checkpoint must not run.
    settings = {
        key: value for key, value in featurizer.encoder.items() if "implementation" not in key and key[0] != "_"
    }
    settings = {key: value for key, value in settings.items() if key not in TASK_KEYS}
    for key, value in settings.items():
        if DROPOUT_KEY.match(key) and type(value) in (int, float):
            settings[key] = dropout
    settings["use_cache"] = False
    options: dict[str, Any] = {"dtype": torch.float32, "trust_remote_code": False}
    with translate_checkpoint_errors(name, "weights"):
        options["config"] = AutoConfig.for_model(**settings)
        if featurizer.pretrained is None:
            with no_init_weights():
                return AutoModelForQuestionAnswering.from_config(**options), True
        model, report = AutoModelForQuestionAnswering.from_pretrained(
            name,
            revision=featurizer.revision,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # reported below
            use_kernels=False,  # hub kernels would be downloaded and run
            **options,
        )
    unloaded_keys = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    head_keys = _get_head_keys(model)
    _require_whole_encoder(name, model, unloaded_keys - head_keys, set(report["unexpected_keys"]))
    architectures = featurizer.encoder.get("architectures") or ()
    is_classifier = any(architecture.endswith(CLASSIFIER_SUFFIXES) for architecture in architectures)
    if is_classifier and hasattr(model, "classifier"):  # ModernBERT's pointers have the name of its classifier
        model.classifier.reset_parameters()
        return model, False
    return model, not unloaded_keys & head_keys


def freeze_layers(model: Any, layer_count: int) -> None:
    """Freeze the first `layer_count` layers and all that precedes them. The backward pass then skips them."""
    if not layer_count:
        return
    total_count = getattr(model.config, "num_hidden_layers", 0)
    stacks = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]
    layers = next((stack for stack in stacks if len(stack) == total_count), ())
    require(
        0 < layer_count < len(layers),
        f"model.frozen_layers={layer_count} must be below the encoder's number of separate layers, {len(layers)}",
    )
    first_trained_parameter = next(layers[layer_count].parameters())
    for parameter in model.parameters():
        if parameter is first_trained_parameter:
            break
        parameter.requires_grad_(False)


def _get_head_keys(model: Any) -> set[str]:
    """The weights that fine-tuning may start at random."""
    if model.base_model is model:  # as in T5
        return {key for key in model.state_dict() if key.startswith("qa_outputs.")}
    return {key for key in model.state_dict() if not key.startswith(f"{model.base_model_prefix}.")}


def _require_whole_encoder(name: str, model: Any, unloaded_keys: set[str], unexpected_keys: set[str]) -> None:
    missing_keys = sorted(key for key in unloaded_keys if ".pooler." not in key)  # no pointer reads the pooler
    if missing_keys:
        example = missing_keys[0]
        renamed = sorted(key for key in unexpected_keys if key.endswith(example.partition(".")[2]))
        detail = (
            f"it has {renamed[0]} in place of {example}" if renamed else f"{example} is absent or has another shape"
        )
        raise InputError(f"{name} lacks {len(missing_keys):,} of the encoder's weights: {detail}")

    def remove_layer_indices(key: str) -> str:
        return re.sub(r"\.\d+\.", ".", key.removeprefix(f"{model.base_model_prefix}."))

    patterns = set(map(remove_layer_indices, model.state_dict()))
    if surplus_keys := sorted(key for key in unexpected_keys if remove_layer_indices(key) in patterns):
        raise InputError(f"{name} has more layers than its config.json declares, such as {surplus_keys[0]}")
