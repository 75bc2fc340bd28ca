"""F1 against time for `search_documents`, with all the passages of a labelled file as the documents.

python scripts/document_search.py deepset/tinyroberta-squad2 COVID-QA.json --max-answer 60
"""

import argparse
import time
from pathlib import Path
from statistics import mean

import spanlab
from spanlab.data.splits import DatasetSplit
from spanlab.io.tables import format_markdown
from spanlab.metrics.squad import score_answer

TUNING_QUESTION_COUNT = 300  # of COVID-QA, on which the defaults were chosen. They are left out.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("data", type=Path)
    parser.add_argument("--questions", type=int, default=200, help="the size of a fixed random sample")
    parser.add_argument("--excerpts", type=int, nargs="+", default=[1, 3, 8, 16])
    parser.add_argument("--max-answer", type=int)
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()

    model = spanlab.load(options.checkpoint, max_answer=options.max_answer, precision=options.precision)
    documents = list(dict.fromkeys(example.context for example in DatasetSplit((options.data,)).read().examples))
    tuning, sample = (
        DatasetSplit((options.data,), limit=limit).read().examples
        for limit in (TUNING_QUESTION_COUNT, TUNING_QUESTION_COUNT + options.questions)
    )
    examples = [example for example in sample if example not in tuning]
    start_time = time.perf_counter()
    index = spanlab.build_index(documents)
    print(f"{len(documents):,} documents, {len(index.excerpts):,} excerpts, {time.perf_counter() - start_time:.1f} s")

    rows = []
    for count in options.excerpts:
        start_time, scores, is_retrieved = time.perf_counter(), [], []
        for example in examples:
            (answer,) = model.search_documents(example.question, index, excerpt_count=count)
            scores.append(score_answer(answer.text, example.answers).f1)
            excerpts = index.find_excerpts(example.question, count)
            is_retrieved.append(any(example.answers[0].strip() in excerpt.text for excerpt in excerpts))
        seconds = (time.perf_counter() - start_time) / len(examples)
        rows.append(
            {
                "excerpts": count,
                "answer retrieved": 100 * mean(is_retrieved),
                "F1": 100 * mean(scores),
                "seconds": seconds,
            }
        )
    print(format_markdown(rows), end="")


if __name__ == "__main__":
    main()
