"""The word and character embedding that BiDAF, QANet and the facts model share.

Everything that depends on the word alone runs once per distinct word in the batch (U of them), and is then gathered.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanlab.features.matches import MATCH_DETAIL_COUNT, MATCH_FORMS
from spanlab.features.word_inputs import Text, WordInputs, Words
from spanlab.features.words import ALPHABET_SIZE
from spanlab.models.configs import EmbeddingConfig
from spanlab.models.layers import Dropout, gather_rows

CHAR_WIDTH = 16
CHAR_KERNEL = 5


def _max_pool_characters(x: Tensor) -> Tensor:
    """[U, chars, features] -> [U, features]. Channels-last pooling is vectorised on CPU, and `max` is not."""
    return F.max_pool2d(x[:, None].permute(0, 3, 1, 2), (1, x.size(1))).flatten(1)


class CharCNN(nn.Module):
    """A convolution over the word's characters, then the maximum. Every word is padded to the same length."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.table = nn.Embedding(ALPHABET_SIZE, CHAR_WIDTH)
        self.filters = nn.Linear(CHAR_KERNEL * CHAR_WIDTH, features)

    def forward(self, chars: Tensor) -> Tensor:
        """[U, 16] -> [U, features]"""
        patches = gather_rows(self.table.weight, chars.unfold(1, CHAR_KERNEL, 1)).flatten(2)
        return _max_pool_characters(self.filters(patches)).relu()


class CharPool(nn.Module):
    """The maximum over the embeddings of the word's characters."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.table = nn.Embedding(ALPHABET_SIZE, features)

    def forward(self, chars: Tensor) -> Tensor:
        """[U, 16] -> [U, features]. Padding repeats the first character, which leaves the maximum as it is."""
        return _max_pool_characters(gather_rows(self.table.weight, torch.where(chars > 0, chars, chars[:, :1])))


class Highway(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, width)
        self.transform = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return torch.lerp(x, self.transform(x).relu(), self.gate(x).sigmoid())


class Embedding(nn.Module):
    """[word vector; character features], projected to H, two highway layers, plus the projected match features."""

    def __init__(self, config: EmbeddingConfig, inputs: WordInputs, match_features: int | None = None) -> None:
        super().__init__()
        vocabulary, hidden = inputs.vocabulary, config.hidden
        self.unit_vectors = config.unit_vectors
        self.learned = None if vocabulary.width else nn.Embedding(vocabulary.row_count, hidden)
        self.chars = (
            None if config.chars == "none" else {"cnn": CharCNN, "pool": CharPool}[config.chars](config.char_features)
        )
        width = (vocabulary.width or hidden) + (config.char_features if self.chars else 0)
        self.projection = nn.Linear(width, hidden, bias=False)
        self.highway = nn.Sequential(Highway(hidden), Highway(hidden))
        self.uses_match_details = config.match_features and getattr(config, "match_details", False)
        if match_features is None:
            match_features = len(MATCH_FORMS)
            if self.uses_match_details:
                match_features += MATCH_DETAIL_COUNT + 1  # and the cosine similarity
        self.match = nn.Linear(match_features, hidden, bias=False) if config.match_features else None
        self.dropout = Dropout(config.dropout)

    def forward(self, words: Words, passage: Text, question: Text) -> list[Tensor]:
        """[B, P, H] and [B, Q, H]"""
        vectors = x = self.learned(words.vectors) if self.learned else words.vectors.float()
        if self.unit_vectors and not self.learned:
            x = F.rms_norm(x, x.shape[1:], eps=1e-12)
        if self.chars:
            x = torch.cat([x, self.chars(words.chars)], dim=1)
        table = self.highway(self.projection(x))
        embedded = [gather_rows(table, text.words) for text in (passage, question)]
        if self.match:
            features = [passage.match, question.match]
            if self.uses_match_details:
                similarity = _compute_squared_cosine(F.normalize(vectors.detach()).to(table.dtype), passage, question)
                features = [
                    torch.cat([match_values, similarity.amax(axis)[..., None]], 2)
                    for match_values, axis in zip(features, (2, 1), strict=True)
                ]
            width = self.match.in_features
            embedded = [
                x + self.match(match_values[..., :width]) for x, match_values in zip(embedded, features, strict=True)
            ]
        return [self.dropout(x) for x in embedded]


def _compute_squared_cosine(unit_vectors: Tensor, passage: Text, question: Text) -> Tensor:
    """[B, P, Q]: the squared cosine between words, which finds synonyms. Padding repeats the null word."""
    cosines = gather_rows(unit_vectors, passage.words) @ gather_rows(unit_vectors, question.words).mT
    return cosines.float().relu().square()
