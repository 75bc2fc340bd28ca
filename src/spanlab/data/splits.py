"""Which questions a run trains and validates on: named sets, users' files or the bundled sample."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from spanlab.data.columns import ColumnConfig
from spanlab.data.example import Dataset, Example
from spanlab.data.files import has_one_kind, read_dataset, require_mapped_columns
from spanlab.data.named_sets import NAMED_SETS, SAMPLES
from spanlab.errors import require, require_choice, require_fraction, require_positive
from spanlab.io.hashing import hash_file, hash_values
from spanlab.io.hub import HubCommits, download_file
from spanlab.io.paths import get_resource_path, resolve_existing_file

HOLDOUT_FRACTION = 0.1
MAX_HOLDOUT_QUESTIONS = 6000

SplitName = Literal["train", "dev"]


@dataclass
class DataConfig:
    name: str | None = None
    train: str | list[str] | None = None
    dev: str | list[str] | None = None
    train_limit: int | None = None
    dev_limit: int | None = None
    max_holdout_share: float = 0.2  # a passage that would take the hold-out split past this share stays in training
    columns: ColumnConfig = field(default_factory=ColumnConfig)

    def __post_init__(self) -> None:
        if self.name is not None:
            require_choice("data.name", self.name, [*NAMED_SETS, *SAMPLES])
        require_positive("data", self, "train_limit", "dev_limit", "max_holdout_share")
        require_fraction("data", self, "max_holdout_share")
        for name, files in (("train", self.train), ("dev", self.dev)):
            require(files != [], f"data.{name}=[] is empty: give it a path, or omit it")

    @property
    def is_specified(self) -> bool:
        return bool(self.name or self.train or self.dev)

    def resolve_paths(self) -> DataConfig:
        """A copy with absolute paths."""
        return replace(self, train=_make_absolute(self.train), dev=_make_absolute(self.dev))


@dataclass(frozen=True)
class DatasetSplit:
    """A selection of questions that is hashed without being parsed, so that a cache hit skips the parsing."""

    paths: tuple[Path, ...]
    part: SplitName | None = None  # one part of the hold-out split of `paths`; None selects all questions
    titles: tuple[str, ...] = ()
    limit: int | None = None
    max_holdout_share: float = 1.0
    name: str | None = None  # of the named set that the files belong to
    allows_mixed_kinds: bool = False  # of single-passage and multi-hop questions
    columns: ColumnConfig = field(default_factory=ColumnConfig)

    @cached_property
    def hashes(self) -> list[str]:
        return [hash_file(path) for path in self.paths]

    @property
    def key(self) -> str:
        """Saved runs record it, so a setting is hashed only where it changes the selection that they had."""
        values: list[object] = [self.hashes, self.part, self.titles, self.limit]
        if self.max_holdout_share != 1:
            values.append(self.max_holdout_share)
        if mapping := self.columns.get_mapping():
            values.append(mapping)
        return hash_values(*values)

    def __str__(self) -> str:
        filenames = ", ".join(path.name for path in self.paths)
        if self.name:
            return f"{self.name}'s {filenames}"
        return f"held-out passages of {filenames}" if self.part == "dev" else filenames

    def read(self) -> Dataset:
        dataset = read_dataset(self.paths, self.columns)
        examples = dataset.examples
        require(
            self.allows_mixed_kinds or has_one_kind(examples),
            f"{', '.join(path.name for path in self.paths)} mix single-passage and multi-hop questions, which cannot "
            "be scored together: pass data.dev= with questions of one kind",
        )
        if self.titles:
            examples = [example for example in examples if example.title in self.titles]
            require(examples, f"{self} has none of the set's articles")
        if self.part:
            examples = self._select_holdout_part(examples)
        if self.limit:
            sampled_ids = set(sorted((example.id for example in examples), key=hash_values)[: self.limit])
            examples = [example for example in examples if example.id in sampled_ids]
        omitted_ids = {example.id for example in dataset.examples} - {example.id for example in examples}
        warnings = {kind: [name for name in ids if name not in omitted_ids] for kind, ids in dataset.warnings.items()}
        return Dataset(examples, {kind: ids for kind, ids in warnings.items() if ids})

    def _select_holdout_part(self, examples: list[Example]) -> list[Example]:
        """Hold out whole passages in hash order, which depends on neither the seed nor the file's order."""
        passage_hashes = [hash_values(example.context, sorted(example.paragraphs or ())) for example in examples]
        question_counts = Counter(passage_hashes)
        require(
            len(question_counts) > 1,
            f"{self.paths[0].name} has one passage, so none can be held out: pass data.dev=FILE",
        )
        target_count = min(HOLDOUT_FRACTION * len(examples), MAX_HOLDOUT_QUESTIONS)
        holdout_hashes, question_count = set(), 0
        for passage_hash in sorted(question_counts)[:-1]:
            is_within_limit = question_count + question_counts[passage_hash] <= self.max_holdout_share * len(examples)
            if question_count < target_count and is_within_limit:
                holdout_hashes.add(passage_hash)
                question_count += question_counts[passage_hash]
        if not holdout_hashes:
            holdout_hashes.add(min(sorted(question_counts), key=question_counts.__getitem__))
        return [
            example
            for example, passage_hash in zip(examples, passage_hashes, strict=True)
            if (passage_hash in holdout_hashes) == (self.part == "dev")
        ]


def resolve_split(config: DataConfig, split: SplitName, commits: HubCommits | None = None) -> DatasetSplit:
    """An explicit `data.train` or `data.dev` takes precedence over the named set's file."""
    files, limit = (config.train, config.train_limit) if split == "train" else (config.dev, config.dev_limit)
    if config.train and not config.dev and not config.name:
        paths = _resolve_files(config.train, "data.train")
        return DatasetSplit(
            paths, part=split, limit=limit, max_holdout_share=config.max_holdout_share, columns=config.columns
        )
    if files:
        paths = _resolve_files(files, f"data.{split}")
        return DatasetSplit(paths, limit=limit, allows_mixed_kinds=split == "train", columns=config.columns)
    if config.name in SAMPLES:
        require(not config.train and not config.dev, "your own file is never paired with the sample: drop data=")
        return DatasetSplit(
            (get_resource_path("data") / f"{SAMPLES[config.name].filename_prefix}-{split}.json",), limit=limit
        )
    require(config.name, f"no {split} data: pass data.{split}=FILE or a named set such as data=squad2")
    named_set = NAMED_SETS[str(config.name)]
    filenames, titles = (named_set.train, ()) if split == "train" else (named_set.dev, named_set.dev_titles)
    require(filenames, f"data={config.name} is a test set: use it with evaluate")
    alternative = "your own files as data.train=FILE data.dev=FILE"
    paths = tuple(download_file(named_set.repository, name, "dataset", alternative, commits) for name in filenames)
    return DatasetSplit(paths, titles=titles, limit=limit, name=config.name)


def require_columns_in_splits(columns: ColumnConfig, *splits: DatasetSplit) -> None:
    """`data.columns` applies to the user's own files, and each of its names must be in one of them."""
    paths = [path for split in splits if split.columns == columns for path in split.paths]
    require_mapped_columns(paths, columns)


def _resolve_files(files: str | list[str], setting_name: str) -> tuple[Path, ...]:
    return tuple(resolve_existing_file(name, setting_name) for name in ([files] if isinstance(files, str) else files))


def _make_absolute(files: Any) -> Any:
    if isinstance(files, list):
        return [_make_absolute(name) for name in files]
    return files and str(Path(files).expanduser().absolute())
