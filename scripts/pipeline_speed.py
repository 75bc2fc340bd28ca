"""Times a question-answering pipeline: spanlab's, or in an environment with transformers 5.2.0, that library's.

python scripts/pipeline_speed.py spanlab deepset/tinyroberta-squad2 dev-v2.0.json --precision int8
python scripts/pipeline_speed.py transformers deepset/tinyroberta-squad2 dev-v2.0.json
"""

import argparse
import importlib
import json
import random
import statistics
import time
from pathlib import Path

SINGLE_QUESTION_COUNT = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", choices=("spanlab", "transformers"))
    parser.add_argument("model")
    parser.add_argument("data", type=Path, help="in SQuAD's official layout")
    parser.add_argument("--questions", type=int, default=200, help="the size of a fixed random sample")
    parser.add_argument("--precision", help="for spanlab")
    options = parser.parse_args()

    paragraphs = [item for article in json.loads(options.data.read_bytes())["data"] for item in article["paragraphs"]]
    pairs = [(qa["question"], paragraph["context"]) for paragraph in paragraphs for qa in paragraph["qas"]]
    questions, contexts = map(list, zip(*random.Random(0).sample(pairs, options.questions), strict=True))
    settings = {"precision": options.precision} if options.precision else {}
    qa = importlib.import_module(options.library).pipeline("question-answering", model=options.model, **settings)

    def time_call(index: int | slice) -> float:
        start_time = time.perf_counter()
        qa(question=questions[index], context=contexts[index])
        return time.perf_counter() - start_time

    latency = statistics.median(map(time_call, range(SINGLE_QUESTION_COUNT)))
    print(f"one question: {1000 * latency:.0f} ms; a list: {len(questions) / time_call(slice(None)):.1f} per second")


if __name__ == "__main__":
    main()
