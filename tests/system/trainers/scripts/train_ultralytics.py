"""Trains a tiny detector on drawn rectangles with Ultralytics."""

# The frameworks are not installed where mypy runs.
# mypy: disable-error-code="import-not-found, import-untyped, misc"

import json
import random
import shutil
from pathlib import Path
from typing import Any

import job
import matplotlib
import ultralytics
from PIL import Image, ImageDraw

PIXELS = 64
COLOURS = ("red", "blue")
DATA = {"train": "images/train", "val": "images/val", "names": COLOURS}
MODEL = {
    "nc": len(COLOURS),
    "backbone": [[-1, 1, "Conv", [channels, 3, 2]] for channels in (8, 16, 16)],
    "head": [[[2], 1, "Detect", ["nc"]]],
}
losses: list[float] = []


def draw_images(split: str, count: int) -> None:
    for folder in ("images", "labels"):
        Path(folder, split).mkdir(parents=True)
    for number in range(count):
        kind, x, y = random.randrange(len(COLOURS)), random.randint(16, 48), random.randint(16, 48)
        image = Image.new("RGB", (PIXELS, PIXELS))
        ImageDraw.Draw(image).rectangle((x - 12, y - 12, x + 12, y + 12), COLOURS[kind])
        image.save(f"images/{split}/{number}.png")
        box = " ".join(str(pixels / PIXELS) for pixels in (x, y, 24, 24))
        Path(f"labels/{split}/{number}.txt").write_text(f"{kind} {box}\n")


def choose_the_gpu(trainer: Any) -> None:
    job.gpu()
    trainer.args.workers = 2  # It allows none on the CPU.


def move_to_gpu(trainer: Any) -> None:
    job.move_to_gpu(trainer.model.model[0])
    job.move_to_gpu(trainer.ema.ema.model[0])


def read_loss(_: object) -> None:
    """Waits for the GPU as often as the progress bar does under CUDA."""
    job.gpu().synchronize()


def ended_a_step(trainer: Any) -> bool:
    return next(trainer.model.parameters()).grad is None


def log_losses(trainer: Any) -> None:
    losses.append(trainer.loss.item())
    if ended_a_step(trainer):
        job.plot_losses(losses)


def save_often(trainer: Any) -> None:
    if ended_a_step(trainer) and trainer.ema.updates % job.FREQUENT_SAVE_STEPS == 0:
        trainer.save_model()


ultralytics.settings.update(sync=False)
# It would download this font, even when it is told to be offline.
shutil.copy(
    Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"),
    ultralytics.utils.USER_CONFIG_DIR / "Arial.ttf",
)
random.seed(0)
draw_images("train", job.STEPS_PER_EPOCH * job.BATCHES_PER_STEP * job.BATCH_SIZE)
draw_images("val", job.EVALUATION_BATCHES * 2 * job.BATCH_SIZE)  # It doubles the batch for these.
Path("data.yaml").write_text(json.dumps(DATA))
Path("tiny.yaml").write_text(json.dumps(MODEL))

model = ultralytics.YOLO("tiny.yaml", task="detect")
model.add_callback("on_pretrain_routine_start", choose_the_gpu)
model.add_callback("on_pretrain_routine_end", move_to_gpu)
model.add_callback("on_train_batch_end", read_loss)
model.add_callback("on_val_batch_end", read_loss)
if job.FLAW:
    model.add_callback("on_train_batch_end", log_losses if job.FLAW == "logging" else save_often)
model.train(
    data="data.yaml",
    epochs=job.EPOCHS,
    imgsz=PIXELS,
    batch=job.BATCH_SIZE,
    nbs=job.BATCH_SIZE * job.BATCHES_PER_STEP,
    device="cpu",
    pretrained=False,
    amp=False,  # Its check of mixed precision downloads a model.
)
job.write_result(model.trainer.model, model.trainer.ema.updates)
