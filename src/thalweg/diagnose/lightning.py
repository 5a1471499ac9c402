"""The callback for Lightning."""

from typing import Any

from lightning.pytorch import Callback
from torch import Tensor

from thalweg.diagnose.callbacks import Watcher


class LightningWatch(Watcher, Callback):
    """Pass it as `Trainer(callbacks=[watcher])`, and call `watcher.diagnose()` afterwards.

    Of several optimizers it watches the first.
    """

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._begin(trainer.optimizers[0], pl_module, trainer.is_global_zero)

    def on_before_backward(self, trainer: Any, pl_module: Any, loss: Tensor) -> None:
        # With several optimizers, a backward pass may be of another one's loss.
        if len(trainer.optimizers) == 1:
            # Lightning has divided the loss among the batches that it accumulates.
            self.run.log(loss.detach() * trainer.accumulate_grad_batches)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._end()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._end()
