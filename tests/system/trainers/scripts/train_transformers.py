"""Trains a tiny GPT-2 on random tokens with Hugging Face's Trainer."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, misc"

from typing import Any

import job
import torch
import transformers

VOCABULARY, LENGTH = 256, 32


def samples(batches: int) -> list[dict[str, Any]]:
    rows = torch.randint(VOCABULARY, (batches * job.BATCH_SIZE, LENGTH))
    return [{"input_ids": row, "labels": row} for row in rows]


class ReadLoss(transformers.TrainerCallback):
    """Waits for the GPU as often as the Trainer does under CUDA, where it checks for a NaN."""

    def on_step_end(self, *_: object, **__: object) -> None:
        job.gpu().synchronize()

    def on_prediction_step(self, *_: object, **__: object) -> None:
        job.gpu().synchronize()


class PlotLosses(transformers.TrainerCallback):
    def on_log(self, args: object, state: Any, control: object, **_: object) -> None:
        job.plot_losses([entry["loss"] for entry in state.log_history if "loss" in entry])


transformers.set_seed(0)
model = transformers.GPT2LMHeadModel(
    transformers.GPT2Config(
        vocab_size=VOCABULARY, n_positions=LENGTH, n_embd=32, n_layer=2, n_head=2
    )
)
trainer = transformers.Trainer(
    model,
    transformers.TrainingArguments(
        "output",
        num_train_epochs=job.EPOCHS,
        per_device_train_batch_size=job.BATCH_SIZE,
        per_device_eval_batch_size=job.BATCH_SIZE,
        gradient_accumulation_steps=job.BATCHES_PER_STEP,
        dataloader_num_workers=2,
        eval_strategy="epoch",
        logging_steps=1 if job.FLAW == "logging" else 10,
        save_steps=job.FREQUENT_SAVE_STEPS if job.FLAW == "saving" else job.STEPS_PER_EPOCH,
        save_total_limit=1,
        report_to="none",
        use_cpu=True,
    ),
    train_dataset=samples(job.STEPS_PER_EPOCH * job.BATCHES_PER_STEP),
    eval_dataset=samples(job.EVALUATION_BATCHES),
    callbacks=[ReadLoss, PlotLosses] if job.FLAW == "logging" else [ReadLoss],
)
job.move_to_gpu(model.transformer.wte)
trainer.train()
job.write_result(model, trainer.state.global_step)
