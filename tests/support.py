"""Test helpers and constants."""

import json
from pathlib import Path

import torch

from spanlab.cli.main import main
from spanlab.config.composition import compose_request
from spanlab.config.parsing import parse_config
from spanlab.config.schema import TrainConfig
from spanlab.data.splits import resolve_split
from spanlab.io.paths import get_resource_path

CASES_DIRECTORY = Path(__file__).parent / "cases"
EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "examples"
SAMPLE_DIRECTORY = get_resource_path("data")
WORD_ARGS = "model.hidden=16 trainer.lr=1e-2 trainer.batch_tokens=1024"
TINY_MODEL_SETTINGS = {
    "bidaf": f"model=bidaf {WORD_ARGS} model.char_features=8",
    "bidaf-attention": f"model=bidaf {WORD_ARGS} model.self_attention=true model.chars=pool model.char_features=8",
    "bidaf-rows": "model=bidaf model.hidden=16 model.char_features=8 trainer.lr=1e-2 trainer.batch_size=16",
    "qanet": f"model=qanet {WORD_ARGS} model.heads=2 model.char_features=8",
    "qanet-deep": f"model=qanet {WORD_ARGS} model.heads=2 model.blocks=2 model.stochastic_depth=0.1 model.chars=none",
    "facts": "model=facts model.hidden=8 model.window=32 trainer.lr=1e-2 trainer.batch_tokens=1024",
    "fact_encoder": "model=fact_encoder model.window=128 model.dropout=0.05 trainer.lr=5e-3 trainer.batch_tokens=1024",
    "reader": "model=reader model.dropout=0.05 trainer.lr=5e-3 trainer.batch_tokens=1024",
}
ENCODERS = ["reader", "reader-distilbert", "reader-roberta", "reader-modernbert"]
FACT_MODELS = ["facts", "fact_encoder"]
ALL_MODELS = ["bidaf", "bidaf-attention", "qanet", "qanet-deep", *FACT_MODELS, *ENCODERS]
MAIN_MODELS = ["bidaf", "qanet", "facts", "reader"]
SPAN_MODELS = ["bidaf", "qanet", *ENCODERS]


def run_cli(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def read_json_file(path):
    text = Path(path).read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()] if str(path).endswith(".jsonl") else json.loads(text)


def load_resume_weights(directory):
    """The network's weights in a run's resume point."""
    return torch.load(directory / "resume.pt")["parts"]["network"]


def build_record(question="Who keeps bees?", context="Ida keeps bees.", text="Ida", start=0, **fields):
    """A flat SQuAD record."""
    return {
        "question": question,
        "context": context,
        "answers": {"text": [text], "answer_start": [start]},
        **fields,
    }


def compose_train_config(*overrides):
    return parse_config(TrainConfig, compose_request("train", overrides).settings)


def build_untrained_state(arguments, file=None):
    """A model with its initial weights, and its training dataset."""
    from spanlab.training.initial_state import build_initial_state

    config = compose_train_config(*arguments)
    config.data.train = config.data.dev = str(file or get_sample_path(config.model.name, "train"))
    return build_initial_state(config, None, resolve_split(config.data, "train"), {})


def get_sample_path(model, split):
    return SAMPLE_DIRECTORY / f"{'hotpot' if model in FACT_MODELS else 'squad'}-{split}.json"


def write_tiny_encoder(directory, family):
    from random_encoders import write_random_encoder

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"hidden_dim": 32} if family == "distilbert" else {"intermediate_size": 32}
    sizes |= {"roberta": {"type_vocab_size": 1}, "modernbert": {"local_attention": 64}}.get(family, {})
    return write_random_encoder(
        directory,
        family,
        [SAMPLE_DIRECTORY / "squad-train.json", SAMPLE_DIRECTORY / "hotpot-train.json"],
        2000,
        **sizes,
    )


def get_tiny_encoder(get_tiny_model_args, name="reader"):
    """The transformers directory that `get_tiny_model_args(name)` trains from."""
    (argument,) = (argument for argument in get_tiny_model_args(name) if argument.startswith("model.encoder="))
    return Path(argument.partition("=")[2])


def build_hub_records(kind, split="dev"):
    """The bundled sample in the hub's layout."""
    if kind == "hotpot":
        return [
            {key: item[key] for key in ("question", "answer", "type", "level")}
            | {
                "id": item["_id"],
                "supporting_facts": dict(
                    zip(("title", "sent_id"), zip(*item["supporting_facts"], strict=True), strict=True)
                ),
                "context": dict(zip(("title", "sentences"), zip(*item["context"], strict=True), strict=True)),
            }
            for item in read_json_file(SAMPLE_DIRECTORY / f"hotpot-{split}.json")
        ]
    return [
        {"id": qa["id"], "title": article["title"], "context": paragraph["context"], "question": qa["question"]}
        | {"answers": {key: [answer[key] for answer in qa["answers"]] for key in ("text", "answer_start")}}
        for article in read_json_file(SAMPLE_DIRECTORY / f"squad-{split}.json")["data"]
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]
