"""The one predictor, behind validation, `evaluate`, `spanlab predict` and `spanlab.load`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypedDict, Unpack, overload

import numpy as np
import torch

from spanlab.checkpoints.loading import load_model
from spanlab.checkpoints.model import Model
from spanlab.data.example import Example
from spanlab.data.fields import parse_list, parse_text
from spanlab.data.limits import require_within_limits
from spanlab.data.passages import build_passage
from spanlab.errors import InputError, require
from spanlab.features.batches import batch_by_length
from spanlab.inference.attention import Attention, compute_attention
from spanlab.inference.document_search import (
    DEFAULT_EXCERPT_COUNT,
    MIN_ANSWERS_PER_EXCERPT,
    DocumentAnswer,
    rank_document_answers,
)
from spanlab.inference.quantization import Int8Reader
from spanlab.inference.retrieval import DocumentIndex, Documents, build_index
from spanlab.io.paths import PathLike
from spanlab.models.configs import DecodingOverrides
from spanlab.progress import create_progress_bar
from spanlab.runtime.device import Runtime
from spanlab.runtime.memory import translate_oom_error
from spanlab.runtime.process_state import preserve_process_state
from spanlab.runtime.threads import map_in_threads
from spanlab.tasks.predictions import Answer, Thresholds
from spanlab.tasks.span_calibration import resolve_no_answer_threshold
from spanlab.tasks.span_extraction import SpanExtractionTask
from spanlab.tasks.task import InferenceDataset

DEFAULT_BATCH_TOKENS = {"cpu": 4096, "mps": 16_384, "cuda": 32_768}
MAX_WORKER_COUNT = 8  # each holds a batch's activations, and they share the GIL
# On a CPU, a large network is as fast on small batches, so a short job is split further. That saves padding.
LARGE_PARAMETER_COUNT, MIN_BATCH_COUNT, MIN_BATCH_TOKENS = 20_000_000, 24, 512


class AnswerOptions(TypedDict, total=False):
    n_best: int
    no_answer: float | str | None
    disjoint: bool


class Predictor:
    """Runs a model. Its network is moved and may be cast in place, so it must not be trained afterwards."""

    def __init__(
        self, model: Model, runtime: Runtime, thresholds: Thresholds | None = None, batch_tokens: int | None = None
    ) -> None:
        require(batch_tokens is None or batch_tokens > 0, f"batch_tokens={batch_tokens} must be above 0")
        self.model, self.runtime = model, runtime
        self.thresholds = (thresholds or Thresholds()).with_defaults(model.thresholds)
        self.batch_tokens = batch_tokens or max(DEFAULT_BATCH_TOKENS[runtime.device.type], model.task.min_batch_tokens)
        self.batch_setting_name = "batch_tokens"  # the setting that an out-of-memory error recommends lowering
        parameter_count = sum(parameter.numel() for parameter in model.network.parameters())
        self.prefers_small_batches = runtime.device.type == "cpu" and parameter_count > LARGE_PARAMETER_COUNT
        self.network: Callable[[Any], Any] = runtime.prepare_network(model.network).eval()
        if runtime.precision == "int8":
            require(model.spec.supports_int8, f"precision=int8 is for the reader, not for {model.config.name}")
            self.network = Int8Reader(model)
        elif runtime.precision == "bf16" and model.spec.precasts_weights:
            for parameter in model.network.parameters():
                parameter.data = parameter.data.bfloat16()

    @classmethod
    def from_checkpoint(
        cls,
        checkpoint: PathLike,
        device: str,
        precision: str,
        batch_tokens: int | None,
        overrides: DecodingOverrides | None = None,
        thresholds: Thresholds | None = None,
    ) -> Predictor:
        model = load_model(checkpoint, overrides)
        return cls(model, Runtime.select(device, precision, model.network), thresholds, batch_tokens)

    @overload
    def answer(self, question: str, context: str, **options: Unpack[AnswerOptions]) -> Answer: ...  # type: ignore[overload-overlap]
    @overload
    def answer(
        self, question: Iterable[str], context: Iterable[str], **options: Unpack[AnswerOptions]
    ) -> list[Answer]: ...
    @preserve_process_state()
    def answer(
        self,
        question: Iterable[str],
        context: Iterable[str],
        *,
        n_best: int = 1,
        no_answer: float | str | None = None,
        disjoint: bool = False,
    ) -> Answer | list[Answer]:
        """Answer one question, or a sequence of them. One string is paired with each item of a sequence.

        `n_best` is the number of distinct answers in `Answer.n_best`, and with `disjoint` none of them overlaps
        another. `no_answer` is `thresholds.no_answer`.
        """
        answers = self.answer_examples(pair_texts(question, context), n_best, no_answer, disjoint)
        return answers[0] if isinstance(question, str) and isinstance(context, str) else answers

    def answer_examples(
        self, examples: Sequence[Example], n_best: int, no_answer: float | str | None, disjoint: bool
    ) -> list[Answer]:
        """A span model reads all of a multi-hop question's paragraphs."""
        self.require_answer_task()
        thresholds, task = Thresholds(no_answer).with_defaults(self.thresholds), self.model.task
        require(
            thresholds.no_answer is None or "thresholds.no_answer" in self.model.spec.task.supported_keys,
            f"no_answer={thresholds.no_answer} has no effect on a {self.model.config.name} model",
        )
        if not examples:
            return []
        scorer = partial(self.compute_scores, n_best=n_best, disjoint=disjoint)
        if isinstance(task, SpanExtractionTask):
            return task.answer_from_passages(examples, list(map(build_passage, examples)), scorer, thresholds)
        return task.decode_answers(examples, scorer(examples), thresholds)

    @preserve_process_state()
    def search_documents(
        self,
        question: str,
        documents: Documents | DocumentIndex,
        *,
        n_best: int = 1,
        excerpt_count: int = DEFAULT_EXCERPT_COUNT,
        no_answer: float | str | None = None,
    ) -> list[DocumentAnswer]:
        """The best answers in the `excerpt_count` excerpts that BM25 ranks highest, best first.

        `documents` is an index, or what `build_index` takes. Answers whose `no_answer_score` is above the model's saved
        threshold, or above `no_answer`, are left out.
        """
        decoding_config = self.get_span_task().decoding_config
        require(excerpt_count > 0, f"excerpt_count={excerpt_count} must be above 0")
        require(n_best > 0, f"n_best={n_best} must be above 0")
        threshold = resolve_no_answer_threshold(Thresholds(no_answer).with_defaults(self.thresholds), decoding_config)
        index = documents if isinstance(documents, DocumentIndex) else build_index(documents)
        excerpts = index.find_excerpts(parse_text(question, "question"), excerpt_count)
        examples = pair_texts(question, [excerpt.text for excerpt in excerpts])
        scores = self.compute_scores(examples, n_best=max(n_best, MIN_ANSWERS_PER_EXCERPT), disjoint=True)
        answers = rank_document_answers(excerpts, scores, decoding_config)[:n_best]
        return [answer for answer in answers if threshold is None or (answer.no_answer_score or 0) <= threshold]

    @preserve_process_state()
    def compute_attention(self, question: str, context: str) -> Attention:
        """The attention from each passage token to the question's tokens, for BiDAF and QANet."""
        (example,) = pair_texts(parse_text(question, "question"), parse_text(context, "context"))
        with self.runtime.activate():
            return compute_attention(self.model, example, self.run_batch, self.batch_tokens)

    def compute_scores(
        self, examples: Sequence[Example], use_cache: bool = False, n_best: int = 1, disjoint: bool = False
    ) -> list[Any]:
        """Each example's scores, before any threshold."""
        require(n_best > 0, f"n_best={n_best} must be above 0")
        with self.runtime.activate():
            if disjoint:
                return self.get_span_task().compute_scores(examples, self.run_batches, use_cache, n_best, disjoint)
            return self.model.task.compute_scores(examples, self.run_batches, use_cache, n_best)

    def run_batches(self, dataset: InferenceDataset, row_count: int | None = None) -> Iterator[tuple[np.ndarray, Any]]:
        """Each batch's row indices, and the network's output for them. `row_count` replaces the token budget."""
        batch_tokens = self.batch_tokens
        if self.prefers_small_batches:
            batch_tokens = min(max(int(dataset.lengths.sum()) // MIN_BATCH_COUNT, MIN_BATCH_TOKENS), batch_tokens)
        batches = batch_by_length(dataset.lengths, batch_tokens, row_count)
        run_batch = partial(self.run_batch, dataset)
        # Whole batches parallelize better than small operations. ONNX Runtime has its own threads.
        worker_count = torch.get_num_threads()
        is_torch_cpu = self.runtime.device.type == "cpu" and self.runtime.precision != "int8"
        if is_torch_cpu and 1 < worker_count <= min(MAX_WORKER_COUNT, len(batches)):
            outputs = map_in_threads(run_batch, batches, worker_count, buffer_size=2 * worker_count)
        else:
            outputs = (run_batch(row_indices) for row_indices in batches)
        with closing(outputs):
            yield from zip(create_progress_bar("predicting", "batch", batches), outputs, strict=True)

    def run_batch(self, dataset: InferenceDataset, row_indices: np.ndarray) -> Any:
        token_count = int(dataset.lengths[row_indices].sum())
        with translate_oom_error(self.batch_setting_name, token_count), torch.inference_mode(), self.runtime.autocast():
            return self.network(self.runtime.move_to_device(dataset.collate(row_indices)))

    def require_answer_task(self) -> None:
        require(
            self.model.spec.task.label_field == "answers",
            "a facts model gives no answers: name a reader as the checkpoint, and this run as its facts",
        )

    def get_span_task(self) -> SpanExtractionTask:
        self.require_answer_task()
        if not isinstance(self.model.task, SpanExtractionTask):
            raise InputError(f"this needs a span model, not a {self.model.config.name} model")
        return self.model.task


def pair_texts(question: Any, context: Any) -> list[Example]:
    """Each of the two is a string, or a sequence of strings such as a list, a NumPy array or a Series."""
    questions = None if isinstance(question, str) else parse_list(question, "question, if not text,")
    contexts = None if isinstance(context, str) else parse_list(context, "context, if not text,")
    if questions is None:
        questions = [question] * (1 if contexts is None else len(contexts))
    if contexts is None:
        contexts = [context] * len(questions)
    require(len(questions) == len(contexts), f"{len(questions)} questions do not pair with {len(contexts)} contexts")
    examples = []
    for index, pair in enumerate(zip(questions, contexts, strict=True)):
        texts = parse_text(pair[0], f"question {index}"), parse_text(pair[1], f"context {index}")
        examples.append(require_within_limits(Example(str(index), *texts)))
    return examples
