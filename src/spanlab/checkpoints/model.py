"""A model: its spec, config, task and network."""

import copy
import hashlib
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from spanlab.io.hub import HubCommits
from spanlab.models.configs import ModelConfig
from spanlab.registry.builtin import BUILT_IN_SPECS
from spanlab.registry.spec import ModelSpec
from spanlab.tasks.predictions import Thresholds
from spanlab.tasks.task import Task


@dataclass
class Model:
    spec: ModelSpec
    config: ModelConfig
    task: Task
    network: nn.Module
    thresholds: Thresholds = field(default_factory=Thresholds)  # those that were given to `train`
    question_hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # of its training questions
    hub_commits: HubCommits = field(default_factory=dict)  # for a published reader, the commit that was loaded

    @classmethod
    def build(cls, spec: ModelSpec, config: ModelConfig, task: Task) -> Model:
        """Creates the network, which draws from torch's default generator."""
        network = spec.build_network(config, task.featurizer)
        if spec.name not in BUILT_IN_SPECS:  # it may contain modules that the caller still uses
            network = copy.deepcopy(network)
        return cls(spec, config, task, network)

    @property
    def is_built_in(self) -> bool:
        return self.spec.name in BUILT_IN_SPECS

    def hash_weights(self) -> str:
        checksum = hashlib.sha256()
        for value in self.network.state_dict().values():
            checksum.update(value.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return checksum.hexdigest()
