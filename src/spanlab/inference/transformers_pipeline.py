"""The question-answering pipeline of transformers 5.2.0: its call forms, its defaults and its scores."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import batched
from numbers import Integral
from typing import Any, TypedDict

from spanlab.data.example import Example
from spanlab.data.fields import parse_text
from spanlab.errors import InputError, require
from spanlab.features.corpus import Corpus, build_corpus_arrays
from spanlab.features.piece_inputs import SubwordFeaturizer
from spanlab.inference.predictor import Predictor, pair_texts
from spanlab.runtime.process_state import preserve_process_state
from spanlab.tasks.span_search import find_window_spans
from spanlab.tasks.span_windows import build_windows

DEFAULT_MAX_SEQ_LEN, DEFAULT_DOC_STRIDE = 384, 128
MAX_OVERLAP_SHARE = 0.875  # of a window's passage tokens, so that each token is read at most 8 times
LIST_CHUNK_SIZE, STREAM_CHUNK_SIZE = 2048, 64  # questions

ScoredRange = tuple[float, int, int]  # a probability, with the first and last token or with character offsets


class PipelineAnswer(TypedDict):
    score: float
    start: int
    end: int
    answer: str


PipelineOutput = PipelineAnswer | list[PipelineAnswer]


@dataclass(frozen=True)
class PipelineOptions:
    """Lengths are in tokens."""

    top_k: int = 1
    max_answer_len: int = 15
    max_seq_len: int | None = None  # unset: DEFAULT_MAX_SEQ_LEN, or what the encoder reads
    doc_stride: int | None = None  # the overlap of windows; unset: DEFAULT_DOC_STRIDE, or half a window
    max_question_len: int = 64
    handle_impossible_answer: bool = False
    align_to_words: bool = True
    batch_size: int | None = None  # windows per batch; unset: a token budget that suits the device
    padding: Any = None  # it never changes an answer

    def __post_init__(self) -> None:
        for name in ("top_k", "max_answer_len", "max_seq_len", "doc_stride", "max_question_len", "batch_size"):
            value, minimum = getattr(self, name), {"doc_stride": 0, "max_seq_len": 16}.get(name, 1)
            is_valid = value is None or (isinstance(value, Integral) and int(value) >= minimum)
            require(is_valid, f"{name}={value!r} must be an integer of at least {minimum}")

    def update(self, options: Mapping[str, Any]) -> PipelineOptions:
        """None keeps the current value."""
        names = [field.name for field in fields(self)]
        for name in options:
            require(name in names, f"{name} is not an argument of this pipeline: choose from {', '.join(names)}")
        return replace(self, **{name: value for name, value in options.items() if value is not None})


class QuestionAnsweringPipeline:
    task = "question-answering"

    def __init__(self, predictor: Predictor, options: PipelineOptions) -> None:
        self.predictor, self.span_task, self.options = predictor, predictor.get_span_task(), options

    def __call__(self, *inputs: Any, question: Any = None, context: Any = None, **options: Any) -> Any:
        """Takes `question` and `context` as strings or lists, or dicts with those keys, alone or in an iterable.

        Each question gives a dict, or a list of them if `top_k` is above 1. Several questions give a list of those.
        A generator gives a generator.
        """
        call_options = self.options.update(options)
        if not inputs:
            examples = pair_texts(question, context)
        else:
            require(question is None and context is None, "pass question= and context=, or positional inputs, not both")
            if len(inputs) == 2 and all(isinstance(item, str) for item in inputs):
                examples = pair_texts(*inputs)
            elif isinstance(inputs[0], Generator):
                return self._answer_chunks(map(_parse_item, inputs[0]), STREAM_CHUNK_SIZE, call_options)
            else:
                is_collection = (
                    len(inputs) == 1 and isinstance(inputs[0], Iterable) and not isinstance(inputs[0], Mapping)
                )
                examples = list(map(_parse_item, inputs[0] if is_collection else inputs))
        _require_texts(examples)
        outputs = list(self._answer_chunks(examples, LIST_CHUNK_SIZE, call_options))
        return outputs[0] if len(outputs) == 1 else outputs

    def _answer_chunks(
        self, examples: Iterable[Example], size: int, options: PipelineOptions
    ) -> Iterator[PipelineOutput]:
        for chunk in batched(examples, size, strict=False):
            yield from self._answer_examples(chunk, options)

    @preserve_process_state()
    def _answer_examples(self, examples: Sequence[Example], options: PipelineOptions) -> list[PipelineOutput]:
        _require_texts(examples)
        featurizer = self.span_task.featurizer
        corpus = Corpus.from_arrays(build_corpus_arrays(examples, featurizer.tokenizer, strips_questions=False))
        spans, null_scores = self._find_spans(corpus, options)
        word_offsets = {}
        if options.align_to_words and isinstance(featurizer, SubwordFeaturizer):
            word_offsets = featurizer.tokenizer.find_word_offsets({example.context for example in examples})

        outputs: list[PipelineOutput] = []
        for index, example in enumerate(examples):
            passage_start = corpus.passages[index, 0]
            offsets = word_offsets.get(example.context, corpus.tokens.offsets[passage_start:])
            character_spans = [
                (score, offsets.item(first - passage_start, 0), offsets.item(last - passage_start, 1))
                for score, first, last in spans[index]
            ]
            answers = _merge_spans(character_spans, example.context)
            if options.handle_impossible_answer or not answers:
                answers.append({"score": null_scores[index], "start": 0, "end": 0, "answer": ""})
            answers = sorted(answers, key=lambda answer: -answer["score"])[: options.top_k]
            for answer in answers:
                answer["score"] = min(answer["score"], 1.0)  # each window has its own total of 1
            outputs.append(answers[0] if len(answers) == 1 else answers)
        return outputs

    def _find_spans(self, corpus: Corpus, options: PipelineOptions) -> tuple[dict[int, list[ScoredRange]], list[float]]:
        """By example: the best spans of each window, and the lowest probability of no answer in any."""
        task = self.span_task
        max_window = task.featurizer.max_window if isinstance(task.featurizer, SubwordFeaturizer) else math.inf
        window = options.max_seq_len or int(min(DEFAULT_MAX_SEQ_LEN, max_window))
        overlap = min(window // 2, DEFAULT_DOC_STRIDE) if options.doc_stride is None else options.doc_stride
        require(window <= max_window, f"max_seq_len={window} is more than this encoder reads: {max_window}")
        require(overlap < window, f"doc_stride={overlap} must be below max_seq_len={window}")
        config = replace(task.config, window=window, max_question=options.max_question_len)
        windowed = build_windows(corpus, config, task.featurizer, overlap, MAX_OVERLAP_SHARE)

        span_count = 2 * options.top_k + 10 if options.align_to_words else options.top_k
        spans: dict[int, list[ScoredRange]] = defaultdict(list)
        null_scores = [1.0] * len(corpus.ids)
        run_batches = partial(self.predictor.run_batches, row_count=options.batch_size)
        with self.predictor.runtime.activate():
            for windows, logits in task.run_windows(windowed, run_batches):
                logits = logits._replace(kind=None)  # transformers has only the pointers
                null_log_probabilities = (logits.start.log_softmax(1)[:, 0] + logits.end.log_softmax(1)[:, 0]).tolist()
                example_indices = windows.example_index.tolist()
                for index, null in zip(example_indices, null_log_probabilities, strict=True):
                    null_scores[index] = min(null_scores[index], math.exp(null))
                found = find_window_spans(corpus, windows, logits, options.max_answer_len, span_count)
                for row, margin, first, last in zip(*(part.tolist() for part in found), strict=True):
                    spans[example_indices[row]].append((math.exp(null_log_probabilities[row] + margin), first, last))
        return spans, null_scores


def _merge_spans(spans: Sequence[ScoredRange], context: str) -> list[PipelineAnswer]:
    """Add up the spans that have the same text in any case. The best one gives the offsets."""
    answers: dict[str, PipelineAnswer] = {}
    for score, start, end in sorted(spans, key=lambda span: (-span[0], span[1:])):
        text = context[start:end]
        answer = answers.setdefault(text.lower(), {"score": 0.0, "start": start, "end": end, "answer": text})
        answer["score"] += score
    return list(answers.values())


def _parse_item(item: Any) -> Example:
    if not isinstance(item, Mapping) or not {"question", "context"} <= item.keys():
        raise InputError(f"each input must be a dict with the keys question and context, not {item!r:.60}")
    (example,) = pair_texts(parse_text(item["question"], "question"), parse_text(item["context"], "context"))
    return example


def _require_texts(examples: Sequence[Example]) -> None:
    for example in examples:
        require(example.question, "`question` cannot be empty")
        require(example.context, "`context` cannot be empty")
