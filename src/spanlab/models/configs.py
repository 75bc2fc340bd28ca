"""Each model's settings and their defaults. This module does not import torch, so validation is fast."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import ClassVar

from spanlab.errors import require, require_choice, require_fraction, require_positive


@dataclass
class ModelConfig:
    name: str = ""

    @property
    def uses_first_stage(self) -> bool:
        """Whether training needs each sentence's out-of-fold probability, from facts models that read word vectors."""
        return False

    def resolve_defaults(self, explicit_fields: Collection[str], dataset_no_answer_weight: float) -> None:
        """Set the fields whose defaults depend on other settings."""

    def find_unused_settings(self, has_pretrained_vectors: bool) -> dict[str, str]:
        """Each key that the other settings leave without effect, and what it requires."""
        return {}

    def validate_explicit_settings(self, explicit_keys: Collection[str]) -> None:
        """Raise InputError for an explicit value that could not apply in full."""


@dataclass
class SpanConfig(ModelConfig):
    """For any model that predicts spans. Lengths are in its own tokens."""

    has_answer_type_head: ClassVar[bool] = False  # whether its logits include the answer type
    uses_dataset_no_answer_weight: ClassVar[bool] = False
    window: int = 400
    overlap: int = 128
    extend_overlap: bool = True  # raise `overlap` to the longest answer; setting `overlap` turns this off
    max_question: int = 64
    max_answer: int | None = None  # unset: follows the training data
    no_answer_weight: float | None = None  # of an unanswerable question in the loss; unset: 1, or the named set's

    def __post_init__(self) -> None:
        require_positive("model", self, "window", "overlap", "max_question", "max_answer", "no_answer_weight")
        require(self.window >= 16, f"model.window={self.window} must be at least 16")

    def resolve_defaults(self, explicit_fields: Collection[str], dataset_no_answer_weight: float) -> None:
        if self.no_answer_weight is None:
            self.no_answer_weight = dataset_no_answer_weight if self.uses_dataset_no_answer_weight else 1.0
        if "overlap" in explicit_fields and "extend_overlap" not in explicit_fields:
            self.extend_overlap = False

    def validate_explicit_settings(self, explicit_keys: Collection[str]) -> None:
        for name in ("overlap", "max_question"):
            if f"model.{name}" in explicit_keys:
                self.require_within_half_window(name)

    def require_within_half_window(self, name: str) -> None:
        """`overlap` and `max_question` are capped there, so a larger explicit value could not apply."""
        value = getattr(self, name)
        require(
            value <= self.window // 2, f"model.{name}={value} needs model.window={2 * value} or more, not {self.window}"
        )


@dataclass
class EmbeddingConfig(ModelConfig):
    """For any model that starts from the shared word and character embedding."""

    hidden: int = 128
    dropout: float = 0.05
    chars: str = "cnn"
    char_features: int = 64
    match_features: bool = True
    unit_vectors: bool = True  # normalize the frozen vectors to equal norm

    def __post_init__(self) -> None:
        require_choice("model.chars", self.chars, ("cnn", "pool", "none"))
        require_positive("model", self, "hidden", "char_features")
        _require_dropout(self.dropout)

    def find_unused_settings(self, has_pretrained_vectors: bool) -> dict[str, str]:
        requirements = {}
        if self.chars == "none":
            requirements["model.char_features"] = "model.chars=cnn or pool"
        if not self.match_features:
            requirements["model.match_details"] = "model.match_features=true"
        if not has_pretrained_vectors:
            requirements["model.unit_vectors"] = "pretrained vectors, such as vectors=glove.840B.300d"
        return requirements


@dataclass
class WordSpanConfig(SpanConfig, EmbeddingConfig):
    uses_dataset_no_answer_weight: ClassVar[bool] = True
    match_details: bool = True  # adds rarity, phrases, sentences, word shape and synonyms to the match features

    def __post_init__(self) -> None:
        SpanConfig.__post_init__(self)
        EmbeddingConfig.__post_init__(self)


@dataclass
class BiDAFConfig(WordSpanConfig):
    name: str = "bidaf"
    self_attention: bool = False
    heads: int = 8  # of the self-attention

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_heads("heads", self.heads, 8 * self.hidden)

    def find_unused_settings(self, has_pretrained_vectors: bool) -> dict[str, str]:
        requirements = super().find_unused_settings(has_pretrained_vectors)
        if type(self) is BiDAFConfig and not self.self_attention:  # a subclass's network may use `heads`
            requirements["model.heads"] = "model.self_attention=true"
        return requirements


@dataclass
class QANetConfig(WordSpanConfig):
    name: str = "qanet"
    blocks: int = 1
    heads: int = 8
    embedding_heads: int = 4
    stochastic_depth: float = 0.0  # the probability that an encoder's last sublayer is skipped

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("model", self, "blocks")
        require_fraction("model", self, "stochastic_depth")
        _require_heads("heads", self.heads, self.hidden)
        _require_heads("embedding_heads", self.embedding_heads, self.hidden)


@dataclass
class FactScorerConfig(ModelConfig):
    """For any model that scores sentences as supporting facts."""

    max_question: int = 256  # tokens of the question that it reads
    fact_weight: float = 1.0  # of a supporting sentence in the loss, against 1 for the others
    paragraph_prior: bool = True  # favour as many supporting paragraphs as the training questions have

    def __post_init__(self) -> None:
        require_positive("model", self, "max_question", "fact_weight")


@dataclass
class FactsConfig(FactScorerConfig, EmbeddingConfig):
    name: str = "facts"
    hidden: int = 32
    dropout: float = 0.2
    chars: str = "none"
    heads: int = 4  # of the layer across sentences
    window: int = 128  # the GRU reads a longer paragraph in pieces of this many words

    def __post_init__(self) -> None:
        FactScorerConfig.__post_init__(self)
        EmbeddingConfig.__post_init__(self)
        require_positive("model", self, "window")
        _require_heads("heads", self.heads, 2 * self.hidden)


@dataclass
class EncoderConfig(ModelConfig):
    """For any model that starts from a Hugging Face encoder."""

    encoder: str = (
        "google-bert/bert-base-uncased"  # a hub name, a transformers directory or, for a reader, a reader's run
    )
    window: int = 384
    dropout: float = 0.0
    frozen_layers: int = 0  # if above 0, the embeddings and this many of the first layers are not trained

    def __post_init__(self) -> None:
        _require_dropout(self.dropout)
        require(self.frozen_layers >= 0, f"model.frozen_layers={self.frozen_layers} must be at least 0")


@dataclass
class FactEncoderConfig(FactScorerConfig, EncoderConfig):
    name: str = "fact_encoder"
    encoder: str = "deepset/tinyroberta-squad2"
    window: int = 512
    max_question: int = 128
    candidates: int | None = 12  # the most sentences that it reads, from a first stage; unset: all, and no first stage
    answer_weight: float = 0.5  # of the answer's span in the loss

    def __post_init__(self) -> None:
        FactScorerConfig.__post_init__(self)
        EncoderConfig.__post_init__(self)
        require_positive("model", self, "candidates")
        require(self.window >= 16, f"model.window={self.window} must be at least 16")
        require(self.answer_weight >= 0, f"model.answer_weight={self.answer_weight} must be at least 0")

    @property
    def uses_first_stage(self) -> bool:
        return self.candidates is not None


@dataclass
class ReaderConfig(EncoderConfig, SpanConfig):
    has_answer_type_head: ClassVar[bool] = True
    name: str = "reader"
    distractors: str = "sampled"  # in multi-hop training passages; or "predicted", by out-of-fold facts models
    comparison_features: bool = True  # fit lexical features for questions that compare two titled paragraphs

    def __post_init__(self) -> None:
        SpanConfig.__post_init__(self)
        EncoderConfig.__post_init__(self)
        require_choice("model.distractors", self.distractors, ("sampled", "predicted"))

    @property
    def uses_first_stage(self) -> bool:
        return self.distractors == "predicted"


@dataclass
class DecodingOverrides:
    """The settings of a trained span model that can change at inference. None keeps the model's own value."""

    max_answer: int | None = None
    window: int | None = None
    overlap: int | None = None

    def apply[Config: ModelConfig](self, config: Config) -> Config:
        values = {name: value for name, value in asdict(self).items() if value is not None}
        for name, value in values.items():
            require(isinstance(config, SpanConfig), f"model.{name} needs a span model, not a {config.name} model")
            require(isinstance(value, Integral), f"model.{name}={value!r} must be an integer")
        overridden = replace(config, **values)
        if self.overlap is not None and isinstance(overridden, SpanConfig):
            overridden.require_within_half_window("overlap")
            overridden.extend_overlap = False
        return overridden


def _require_dropout(rate: float) -> None:
    require(0 <= rate < 1, f"model.dropout={rate} must be at least 0 and below 1")


def _require_heads(key: str, heads: int, width: int) -> None:
    choices = ", ".join(str(count) for count in range(1, min(width, 32) + 1) if width % count == 0)
    require(heads > 0 and width % heads == 0, f"model.{key}={heads} does not divide the width {width}: try {choices}")


# Saved fact encoders hold networks with these settings.
FIRST_STAGE_CONFIG = FactsConfig(hidden=32, chars="none", heads=4, window=128, max_question=256, fact_weight=1.0)
FOLD_COUNT = 3  # of those networks, each trained without one fold of the questions
