"""Random encoders of real families, so that neither the tests nor the benchmark needs a download."""

from collections import Counter
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from spanlab.data.files import read_dataset
from spanlab.data.passages import build_passage

SPECIAL_TOKENS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]


def write_random_encoder(directory: Path, family: str, data: list, vocab_size: int, **sizes: int) -> Path:
    """With the family's kind of tokenizer, trained on the `data` files."""
    examples = [build_passage(example) for file in data for example in read_dataset([Path(file)]).examples]
    texts = [f"{example.question} {example.context}" for example in examples]
    tokenizer = (_build_wordpiece_tokenizer if family in ("bert", "distilbert") else _train_bpe_tokenizer)(
        texts, vocab_size
    )
    processor_class = processors.RobertaProcessing if family == "roberta" else processors.BertProcessing
    tokenizer.post_processor = processor_class(("[SEP]", 2), ("[CLS]", 0))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(directory)

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, vocab_size=vocab_size, pad_token_id=1, **sizes)
    transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained(directory)
    return directory


def _build_wordpiece_tokenizer(texts: list[str], size: int) -> Tokenizer:
    """Letters and the most frequent words. The library's own trainer gives another vocabulary on each run."""
    normalizer, pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    words = Counter(
        word for text in texts for word, _ in pre_tokenizer.pre_tokenize_str(normalizer.normalize_str(text))
    )
    letters = sorted(set("".join(words)))
    pieces = [
        *SPECIAL_TOKENS,
        *letters,
        *(f"##{letter}" for letter in letters),
        *(word for word, _ in words.most_common()),
    ]
    vocabulary = {piece: number for number, piece in enumerate(list(dict.fromkeys(pieces))[:size])}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    return tokenizer


def _train_bpe_tokenizer(texts: list[str], size: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=SPECIAL_TOKENS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer
