"""One update of the weights. Only `has_finite_weights` and the first fp16 step synchronize with the device."""

import copy
import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only

from spanlab.checkpoints.model import Model
from spanlab.errors import require
from spanlab.runtime.cuda_graphs import CudaGraphRunner, is_replayable
from spanlab.runtime.device import HALF_DTYPES, Runtime
from spanlab.runtime.memory import translate_oom_error
from spanlab.runtime.rng import preserve_rng_states
from spanlab.tasks.task import Task
from spanlab.training.data_loader import Batch, MicroBatches, TrainDataLoader
from spanlab.training.optimizers import build_optimizer
from spanlab.training.schedules import compute_ema_decay, compute_learning_rate, update_ema

MAX_LOSS_SCALE_HALVINGS = 24


class LossModule(nn.Module):
    """A network under autocast, followed by the task's loss in fp32 and the network's auxiliary loss, if it has one."""

    def __init__(self, network: nn.Module, task: Task, runtime: Runtime) -> None:
        super().__init__()
        self.network, self.task, self.runtime = network, task, runtime
        self.compute_auxiliary_loss = getattr(network, "compute_auxiliary_loss", None)

    def forward(self, inputs: Any, labels: Any) -> Tensor:
        with self.runtime.autocast():
            output = self.network(inputs)
        output = tree_map_only(Tensor, _upcast_half, output)
        loss = self.task.compute_loss(output, labels)
        if self.compute_auxiliary_loss is None:
            return loss
        with self.runtime.autocast():
            auxiliary_loss = self.compute_auxiliary_loss(inputs, output, labels)
        require(
            isinstance(auxiliary_loss, Tensor) and auxiliary_loss.ndim == 0,
            "compute_auxiliary_loss must return a scalar tensor, summed over the batch's rows",
        )
        return loss + auxiliary_loss.float()


class TrainStep:
    def __init__(self, model: Model, loader: TrainDataLoader, runtime: Runtime) -> None:
        self.loader, self.config, self.runtime = loader, loader.config, runtime
        self.mean_batch_size = len(loader.dataset.lengths) / loader.steps_per_epoch
        self.network = runtime.prepare_network(model.network).train()
        self.ema_network = copy.deepcopy(self.network)  # the weights that are validated and saved
        self.parameters = list(self.network.parameters())
        if self.config.compile:
            self.network.compile(mode=self.config.compile)
        self.optimizer = build_optimizer(self.config, self.network, runtime.precision)
        self.scaler = torch.amp.GradScaler(runtime.device.type) if runtime.precision == "fp16" else None
        self.is_loss_scale_settled = False
        self.loss_module: nn.Module = LossModule(self.network, model.task, runtime)
        if loader.distributed.world_size > 1:
            # Some encoders have weights that the loss does not use. The built-in replayable networks use all.
            is_static = is_replayable(self.network) and model.is_built_in
            self.loss_module = DistributedDataParallel(self.loss_module, find_unused_parameters=not is_static)

        is_cuda = runtime.device.type == "cuda"
        self.lr_tensor = torch.zeros((), device=runtime.device) if is_cuda else None  # a graph would freeze a float
        graph_requirements = {
            "device=cuda": is_cuda,
            "one process, not torchrun": loader.distributed.world_size == 1,
            "trainer.compile=null or default": self.config.compile in (None, "default"),  # other modes use graphs too
            "a network whose class sets replayable = True": is_replayable(self.network),
        }
        unmet = [requirement for requirement, is_met in graph_requirements.items() if not is_met]
        self.unused_settings = {"trainer.graphs": " and ".join(unmet)} if unmet else {}
        self.graph_runner = CudaGraphRunner(self._update_weights, runtime) if self.config.graphs and not unmet else None

    def __call__(self, batch: Batch, step: int) -> Tensor:
        """Returns this process's summed loss and the gradient's norm, on the device."""
        lr: float | Tensor = compute_learning_rate(self.config, step, self.loader.total_steps)
        if self.lr_tensor is not None:
            lr = self.lr_tensor.fill_(lr)
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        with translate_oom_error("trainer.micro_tokens", batch.max_micro_batch_tokens):
            if self.scaler and not self.is_loss_scale_settled:
                self._settle_loss_scale(batch)
            if self.graph_runner:
                loss_and_norm = self.graph_runner(batch.micro_batches)
            else:
                loss_and_norm = self._update_weights(batch.micro_batches, batch.has_local_rows)
        update_ema(self.ema_network, self.network, compute_ema_decay(self.config, step, self.loader.total_steps))
        return loss_and_norm

    def get_stateful_objects(self) -> dict[str, Any]:
        """The objects with a `state_dict`, under their keys in resume.pt."""
        objects = {"network": self.network, "average": self.ema_network, "optimizer": self.optimizer}
        return objects | ({"scaler": self.scaler} if self.scaler else {})

    def has_finite_weights(self) -> bool:
        """A non-finite weight persists in the EMA, so only that is checked."""
        return bool(torch.stack([parameter.isfinite().all() for parameter in self.ema_network.parameters()]).all())

    def _update_weights(self, micro_batches: MicroBatches, has_local_rows: bool = True) -> Tensor:
        loss, norm = self._compute_gradients(micro_batches, has_local_rows)
        # The optimizer then leaves the weights and its own state as they are.
        self.optimizer.found_inf = (~norm.isfinite()).float()  # type: ignore[attr-defined]
        self.optimizer.step()
        self.optimizer.zero_grad()
        return torch.stack([loss, norm])

    def _compute_gradients(self, micro_batches: MicroBatches, has_local_rows: bool) -> tuple[Tensor, Tensor]:
        """Returns the loss, and the gradient's norm before clipping."""
        loss = self._accumulate_gradients(micro_batches, has_local_rows)
        if self.scaler:
            self.scaler.unscale_(self.optimizer)
            self.scaler.update()
        return loss, torch.nn.utils.clip_grad_norm_(self.parameters, self.config.clip or math.inf)

    def _settle_loss_scale(self, batch: Batch) -> None:
        """Lower the loss scale until the gradient is finite, so that a short run does not spend its steps on that."""
        for _ in range(MAX_LOSS_SCALE_HALVINGS):
            with preserve_rng_states(self.runtime.device):
                _, norm = self._compute_gradients(batch.micro_batches, batch.has_local_rows)
            self.optimizer.zero_grad()
            if norm.isfinite():
                break
        self.is_loss_scale_settled = True

    def _accumulate_gradients(self, micro_batches: MicroBatches, has_local_rows: bool) -> Tensor:
        # Dividing by the mean batch size, not this batch's, gives a row the same weight at any length.
        # DDP averages the processes' gradients, and multiplying by the world size turns that into a sum.
        loss_scale = self.loader.distributed.world_size / self.mean_batch_size if has_local_rows else 0.0
        total_loss = torch.zeros((), device=self.runtime.device)
        for index, micro_batch in enumerate(micro_batches):
            with self._defer_gradient_sync(is_last=index == len(micro_batches) - 1):
                loss = self.loss_module(*self.runtime.move_to_device(micro_batch))
                scaled_loss = loss * loss_scale
                (self.scaler.scale(scaled_loss) if self.scaler else scaled_loss).backward()
            if has_local_rows:
                total_loss += loss.detach()
        return total_loss

    def _defer_gradient_sync(self, is_last: bool) -> AbstractContextManager[None]:
        if isinstance(self.loss_module, DistributedDataParallel) and not is_last:
            return self.loss_module.no_sync()
        return nullcontext()


def _upcast_half(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in HALF_DTYPES.values() else tensor
