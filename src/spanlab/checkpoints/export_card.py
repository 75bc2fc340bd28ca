"""The model card of an exported reader. It names no path, since it may be published."""

from pathlib import Path
from typing import Any

import yaml

from spanlab.checkpoints.model import Model
from spanlab.checkpoints.provenance import find_training_run
from spanlab.io.tables import format_markdown
from spanlab.runs.config_file import read_config
from spanlab.runs.metadata import get_dev_name, read_run_metadata
from spanlab.runs.results import is_finished, read_metrics
from spanlab.tasks.scoring import format_metrics_summary
from spanlab.version import __version__

TRANSFORMERS_USAGE = """\
tokenizer = AutoTokenizer.from_pretrained(directory)
model = AutoModelForQuestionAnswering.from_pretrained(directory)
output = model(**tokenizer(question, context, return_tensors="pt"))  # start_logits and end_logits"""
ONNX_USAGE = """\
tokenizer = AutoTokenizer.from_pretrained(directory)
session = onnxruntime.InferenceSession(f"{directory}/model.onnx")
start_logits, end_logits = session.run(None, dict(tokenizer(question, context, return_tensors="np")))"""
CARD_TEMPLATE = """\
---
{metadata}---

# Extractive question answering

Exported by spanlab {version}.

```python
{usage}
```

## Training

{training}
## What this export leaves out

It has the encoder and the start and end pointers. Any score above is spanlab's, which also uses:

- the answer-type head, which says yes or no and adds to the no-answer score;
- the settings below, for windows, answer length, abstention and probabilities.

{decoding}"""


def format_model_card(checkpoint: str, model: Model, as_onnx: bool) -> str:
    metadata = {"library_name": "transformers", "pipeline_tag": "question-answering"}
    encoder = str(model.spec.get_pretrained_checkpoint(model.config))
    if Path(encoder).is_absolute():
        encoder = Path(encoder).name
    elif "/" in encoder:  # a hub name
        metadata["base_model"] = encoder
    directory, decoding = find_training_run(checkpoint), model.task.decoding_config
    training = {"encoder": encoder} | (_describe_run(directory) if directory else {})
    settings = {name: getattr(model.config, name) for name in ("window", "overlap", "max_question")} | {
        "max_answer": getattr(model.task, "max_answer_length", None),
        "abstains": decoding.abstains,
        "says yes or no": decoding.yes_no,
        "temperature": decoding.temperature,
        "no-answer threshold": model.thresholds.no_answer,
        "fitted no-answer threshold": decoding.no_answer,
    }
    return CARD_TEMPLATE.format(
        metadata=yaml.safe_dump(metadata),
        version=__version__,
        usage=ONNX_USAGE if as_onnx else TRANSFORMERS_USAGE,
        training=_format_table(training),
        decoding=_format_table(settings),
    )


def _describe_run(directory: Path) -> dict[str, Any]:
    metadata, trainer = read_run_metadata(directory), read_config(directory).get("trainer", {})
    values: dict[str, Any] = {
        "training data": ", ".join(metadata["data"]["train"]["files"]),
        **{key: metadata.get(key) for key in ("questions", "steps", "best_step", "seed")},
        "optimizer": f"{trainer.get('optimizer')}, lr {trainer.get('lr')}",
        "spanlab version": metadata["code"]["version"],
    }
    if is_finished(directory):
        summary = format_metrics_summary(*read_metrics(directory), get_dev_name(metadata))
        values["scores on the questions that selected the checkpoint"] = summary
    return values


def _format_table(values: dict[str, Any]) -> str:
    return format_markdown([{"name": name, "value": value} for name, value in values.items() if value is not None])
