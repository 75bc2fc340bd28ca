"""Inputs of a subword model: a question and a window, between the encoder's special tokens.

Shapes: B rows, T tokens in all, P passage tokens.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NotRequired, TypedDict

import numpy as np
import torch
from torch import Tensor

from spanlab.errors import InputError, require
from spanlab.features.batches import round_up
from spanlab.features.featurizer import TOKENIZER_FILENAME
from spanlab.features.subwords import SubwordTokenizer
from spanlab.features.tokens import Tokens
from spanlab.features.windows import Windows
from spanlab.features.word_inputs import pad_to_multiples
from spanlab.io.checkpoint_errors import translate_checkpoint_errors
from spanlab.io.files import read_json, write_json, write_text
from spanlab.io.hashing import hash_values
from spanlab.io.hub import HubCommits
from spanlab.io.typed_json import read_typed_json

ENCODER_CONFIG_FILENAME = "encoder.json"
SUBWORD_LENGTH_MULTIPLE = 8
POSITION_LIMIT_KEYS = ("max_position_embeddings", "max_encoder_position_embeddings", "n_positions", "max_seq_len")
UNLIMITED_POSITIONS = 1 << 20
OFFSET_POSITION_FAMILIES = (  # their positions start after the padding token's id
    *("camembert", "data2vec-text", "ibert", "longformer", "luke", "markuplm", "mpnet", "roberta"),
    *("roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod"),
)


class EncoderConfigFile(TypedDict):
    """transformers validates the other keys of encoder.json."""

    model_type: str
    vocab_size: NotRequired[int | None]
    max_position_embeddings: NotRequired[int | None]


class PieceBatch(NamedTuple):
    ids: Tensor  # [B, T]
    types: Tensor  # [B, T] the tokenizer's segment ids
    mask: Tensor  # [B, T] true on real tokens
    pointable: Tensor  # [B, 1 + P] positions of the first token, which represents "no answer", and of the passage
    pointable_mask: Tensor  # [B, 1 + P]

    def pad_to_bucket(self) -> PieceBatch:
        """As `WordBatch.pad_to_bucket`."""
        pointable, mask = (
            pad_to_multiples(part, 1, self.ids.size(1)) for part in (self.pointable, self.pointable_mask)
        )
        return self._replace(pointable=pointable, pointable_mask=mask)


@dataclass
class SubwordFeaturizer:
    tokenizer: SubwordTokenizer
    encoder: dict[str, Any]  # the transformers config
    pretrained: str | None = None  # the hub name or directory to take weights from; None for a saved model
    revision: str | None = None  # the hub commit to take them from; None for the latest
    splits_words: ClassVar[bool] = True

    def __post_init__(self) -> None:
        # The special tokens and segment ids around a pair, as the tokenizer inserts them.
        pair = self.tokenizer.backend.encode("a", "a")
        question, passage = (
            [position for position, sequence_id in enumerate(pair.sequence_ids) if sequence_id == expected_id]
            for expected_id in (0, 1)
        )
        name = self.pretrained or "this encoder"
        require(
            question and passage and question[0],
            f"{name} is not supported: its tokenizer must open a pair of texts with a token like [CLS]",
        )
        # Special tokens that a tokenizer class adds by default lie past the table, but no text produces them.
        max_id = max(*pair.ids, *self.tokenizer.backend.get_vocab(with_added_tokens=False).values())
        row_count = self.encoder.get("vocab_size") or max_id + 1
        require(
            max_id < row_count,
            f"{name} has another model's tokenizer: token id {max_id} exceeds vocab_size={row_count}",
        )
        self.prefix_ids, self.suffix_ids = pair.ids[: question[0]], pair.ids[passage[-1] + 1 :]
        self.separator_ids = pair.ids[question[-1] + 1 : passage[0]]
        self.passage_type = pair.type_ids[passage[0]]

    @classmethod
    def from_pretrained(cls, name: str, commits: HubCommits | None = None, tokenizer: Any = None) -> SubwordFeaturizer:
        """`name` is a transformers directory or a hub name. `tokenizer`, a name or a loaded one, replaces its own."""
        from transformers import AutoConfig
        from transformers.utils import cached_file

        commits = {} if commits is None else commits
        revision = commits.get(name)
        with translate_checkpoint_errors(name, "config.json"):
            config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
            if not Path(name).is_dir():  # the hub's cache keeps each file in a directory named after its commit
                commits[name] = Path(str(cached_file(name, "config.json", revision=revision))).parent.name
        tokenizer = load_tokenizer(name, revision) if tokenizer in (None, name) else load_tokenizer(tokenizer)
        return cls.from_transformers(config, tokenizer, name, revision)

    @classmethod
    def from_transformers(
        cls, config: Any, tokenizer: Any, pretrained: str | None = None, revision: str | None = None
    ) -> SubwordFeaturizer:
        name = pretrained or "the model"
        require(
            hasattr(tokenizer, "backend_tokenizer"),
            f"{name} has a {type(tokenizer).__name__}, which gives no character offsets: it needs a tokenizer.json",
        )
        vocabulary = tokenizer.get_vocab().keys() - {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
        require(
            any(token.isalnum() for token in vocabulary),
            f"{name} has no tokenizer files: add them with the tokenizer's save_pretrained",
        )
        encoder = {key: value for key, value in config.to_dict().items() if key not in ("_name_or_path", "auto_map")}
        return cls(SubwordTokenizer(tokenizer.backend_tokenizer.to_str()), encoder, pretrained, revision)

    @classmethod
    def load(cls, directory: Path) -> SubwordFeaturizer:
        encoder = read_typed_json(directory / ENCODER_CONFIG_FILENAME, EncoderConfigFile)
        definition = json.dumps(read_json(directory / TOKENIZER_FILENAME))
        with translate_checkpoint_errors(str(directory), TOKENIZER_FILENAME):
            try:
                return cls(SubwordTokenizer(definition), encoder)
            except InputError as error:
                raise InputError(f"{directory / TOKENIZER_FILENAME} does not fit its model: {error}") from error

    @property
    def max_window(self) -> int:
        """The longest window whose padded length the encoder has positions for."""
        limits = [self.encoder.get(key) or 0 for key in POSITION_LIMIT_KEYS]
        position_count = next((limit for limit in limits if limit > 0), UNLIMITED_POSITIONS)
        if self.encoder.get("model_type") in OFFSET_POSITION_FAMILIES:
            position_count -= (self.encoder.get("pad_token_id") or 0) + 1
        return position_count // SUBWORD_LENGTH_MULTIPLE * SUBWORD_LENGTH_MULTIPLE

    def save(self, directory: Path) -> None:
        write_text(directory / TOKENIZER_FILENAME, self.tokenizer.definition)
        write_json(directory / ENCODER_CONFIG_FILENAME, self.encoder)

    @property
    def key(self) -> str:
        return hash_values(self.tokenizer.key, self.encoder)

    def hash_vocabulary(self) -> str:
        """Unlike `key`, this does not change with the version of a library."""
        return hash_values(self.tokenizer.backend.get_vocab())

    def fit_vocabulary(self, tokens: Tokens) -> None:
        """The vocabulary is the encoder's, and does not depend on the data."""

    def count_non_context_tokens(self, question_length: np.ndarray) -> np.ndarray:
        return question_length + len(self.prefix_ids) + len(self.separator_ids) + len(self.suffix_ids)

    def build_collator(self, tokens: Tokens) -> Callable[[Windows], PieceBatch]:
        def collate(windows: Windows) -> PieceBatch:
            lengths = windows.length + self.count_non_context_tokens(windows.question_length)
            columns = np.arange(round_up(lengths.max(), SUBWORD_LENGTH_MULTIPLE))
            ids = np.full((len(windows), len(columns)), self.encoder.get("pad_token_id") or 0)
            for row, length in enumerate(lengths):
                question = tokens.ids[windows.question_start[row] :][: windows.question_length[row]]
                passage = tokens.ids[windows.start[row] :][: windows.length[row]]
                ids[row, :length] = np.concatenate(
                    [self.prefix_ids, question, self.separator_ids, passage, self.suffix_ids]
                )
            passage_start = (windows.question_length + len(self.prefix_ids) + len(self.separator_ids))[:, None]
            logit_indices = np.arange(1 + max(windows.length.max(), 1))
            pointable_mask = logit_indices <= windows.length[:, None]
            pointable = np.where(pointable_mask & (logit_indices > 0), passage_start + logit_indices - 1, 0)
            arrays = (
                ids,
                (columns >= passage_start) * self.passage_type,
                columns < lengths[:, None],
                pointable,
                pointable_mask,
            )
            return PieceBatch(*map(torch.from_numpy, arrays))

        return collate


def load_tokenizer(source: Any, revision: str | None = None) -> Any:
    """From a directory or a hub name. A tokenizer that is already loaded is returned as it is."""
    from transformers import AutoTokenizer

    if not isinstance(source, str | os.PathLike):
        return source
    with translate_checkpoint_errors(os.fspath(source), f"tokenizer ({TOKENIZER_FILENAME} or tokenizer_config.json)"):
        return AutoTokenizer.from_pretrained(source, revision=revision, trust_remote_code=False)
