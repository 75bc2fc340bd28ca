"""The data sets that `data=NAME` selects: those on the hub, and the bundled samples."""

from typing import NamedTuple


class NamedSet(NamedTuple):
    repository: str
    train: tuple[str, ...]
    dev: tuple[str, ...]
    dev_titles: tuple[str, ...] = ()
    no_answer_weight: float = 1.0  # the default for word models


class Sample(NamedTuple):
    filename_prefix: str
    full_set_name: str  # the named set with the same layout
    max_batch_tokens: int  # smaller batches than a recipe's learn it as well, and sooner


def _define_squad_set(repository: str, directory: str) -> NamedSet:
    train, dev = (f"{directory}/{split}-00000-of-00001.parquet" for split in ("train", "validation"))
    return NamedSet(repository, (train,), (dev,))


PAPER_DEV_TITLES = (
    "Normans",
    "Computational_complexity_theory",
    "Huguenot",
    "Steam_engine",
    "1973_oil_crisis",
    "European_Union_law",
    "Packet_switching",
    "Harvard_University",
    "Yuan_dynasty",
    "Immune_system",
    "Scottish_Parliament",
    "Islamism",
    "Imperialism",
    "Warsaw",
    "French_and_Indian_War",
    "Force",
)
PAPER_TEST_TITLES = (
    "Southern_California",
    "Sky_(United_Kingdom)",
    "Victoria_(Australia)",
    "Oxygen",
    "Amazon_rainforest",
    "Ctenophora",
    "Fresno,_California",
    "Black_Death",
    "Geology",
    "Pharmacy",
    "Civil_disobedience",
    "Construction",
    "Private_school",
    "Jacksonville,_Florida",
    "Economic_inequality",
    "University_of_Chicago",
    "Intergovernmental_Panel_on_Climate_Change",
    "Prime_number",
    "Rhine",
)
# A third of the training questions are unanswerable, and half of the dev questions.
SQUAD2 = _define_squad_set("rajpurkar/squad_v2", "squad_v2")._replace(no_answer_weight=1.5)
NAMED_SETS = {
    "squad1": _define_squad_set("rajpurkar/squad", "plain_text"),
    "squad2": SQUAD2,
    "squad2_paper": SQUAD2._replace(dev_titles=PAPER_DEV_TITLES),
    "squad2_paper_test": SQUAD2._replace(train=(), dev_titles=PAPER_TEST_TITLES),
    "hotpot": NamedSet(
        "hotpotqa/hotpot_qa",
        ("distractor/train-00000-of-00002.parquet", "distractor/train-00001-of-00002.parquet"),
        ("distractor/validation-00000-of-00001.parquet",),
    ),
}
SAMPLES = {"squad_sample": Sample("squad", "squad2", 1536), "hotpot_sample": Sample("hotpot", "hotpot", 6144)}
SAMPLE_NOTICE = "Using the bundled sample: a few dozen model-written, model-labelled passages."
