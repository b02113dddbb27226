"""Trains a tiny classifier on random features with Lightning."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, misc"

from typing import Any

import job
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

FEATURES, CLASSES = 64, 10


def loader(batches: int, shuffle: bool) -> Any:
    count = batches * job.BATCH_SIZE
    data = torch.utils.data.TensorDataset(
        torch.randn(count, FEATURES), torch.randint(CLASSES, (count,))
    )
    return torch.utils.data.DataLoader(data, job.BATCH_SIZE, shuffle, num_workers=2)


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(FEATURES, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, CLASSES)
        )

    def training_step(self, batch: Any) -> Any:
        loss = nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Any) -> None:
        self.log("val_loss", nn.functional.cross_entropy(self.layers(batch[0]), batch[1]))

    def configure_optimizers(self) -> Any:
        return torch.optim.AdamW(self.parameters())


class ReadLoss(lightning.Callback):
    """Waits for the GPU as often as the progress bar does under CUDA."""

    def on_train_batch_end(self, *_: object) -> None:
        job.gpu().synchronize()

    def on_validation_batch_end(self, *_: object) -> None:
        job.gpu().synchronize()


class PlotLosses(lightning.Callback):
    def __init__(self) -> None:
        self.losses: list[float] = []

    def on_train_batch_end(
        self, trainer: object, module: object, outputs: Any, batch: object, index: int
    ) -> None:
        self.losses.append(outputs["loss"].item())
        if (index + 1) % job.BATCHES_PER_STEP == 0:
            job.plot_losses(self.losses)


lightning.seed_everything(0, workers=True)
model = Classifier()
saves = ModelCheckpoint(
    every_n_train_steps=job.FREQUENT_SAVE_STEPS if job.FLAW == "saving" else None
)
trainer = lightning.Trainer(
    accelerator="cpu",
    max_epochs=job.EPOCHS,
    accumulate_grad_batches=job.BATCHES_PER_STEP,
    log_every_n_steps=10,
    callbacks=[ReadLoss(), saves, *([PlotLosses()] if job.FLAW == "logging" else [])],
)
job.move_to_gpu(model.layers[0])
trainer.fit(
    model,
    loader(job.STEPS_PER_EPOCH * job.BATCHES_PER_STEP, shuffle=True),
    loader(job.EVALUATION_BATCHES, shuffle=False),
)
job.write_result(model, trainer.global_step)
