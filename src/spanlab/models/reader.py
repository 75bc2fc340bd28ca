"""A pretrained encoder with start and end pointers, and a head for the answer's type.

The type head starts at zero, which leaves a published reader's answers as they are.
"""

from spanlab.features.piece_inputs import PieceBatch, SubwordFeaturizer
from spanlab.models.configs import ReaderConfig
from spanlab.models.encoder import HEAD_GAIN, PretrainedEncoder
from spanlab.models.layers import SpanLogits


class Reader(PretrainedEncoder):
    def __init__(self, config: ReaderConfig, inputs: SubwordFeaturizer) -> None:
        super().__init__(config, inputs)
        self.is_pretrained_reader = self.has_trained_pointers
        self.kind = self.build_zero_head(4)

    @property
    def replayable(self) -> bool:
        return self.has_standard_attention

    def forward(self, batch: PieceBatch) -> SpanLogits:
        start, end, states = self.encode_windows(batch)
        return SpanLogits(start, end, HEAD_GAIN * self.kind(states[:, 0]).float())
