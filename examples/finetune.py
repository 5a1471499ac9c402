"""Fine-tune a language model through Hugging Face's Trainer, with torch's AdamW and with Thalweg's."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
import typer

from thalweg import optim
from thalweg.cli.errors import plain_errors


def losses(name, windows, steps, fused_clipping):
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    groups = optim.decay_groups(model, 0.01)
    if fused_clipping:
        optimizer = optim.AdamW(groups, lr=5e-5, max_grad_norm=1.0)
    else:
        optimizer = torch.optim.AdamW(groups, lr=5e-5, fused=True)
    with TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            max_steps=steps,
            per_device_train_batch_size=2,
            max_grad_norm=0 if fused_clipping else 1.0,
            logging_steps=max(steps // 6, 1),
            save_strategy="no",
            disable_tqdm=True,
        )
        data = [{"input_ids": window, "labels": window} for window in windows]
        trainer = transformers.Trainer(model, arguments, train_dataset=data, optimizers=(optimizer, None))
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return {entry["step"]: entry["loss"] for entry in trainer.state.log_history if "loss" in entry}


def main(text_file: Path, model: str = "distilbert/distilgpt2", steps: int = 36):
    with plain_errors():
        text = text_file.read_text(encoding="utf-8-sig")[:100_000]
        tokens = transformers.AutoTokenizer.from_pretrained(model)(text, verbose=False).input_ids
        if len(tokens) < 64:
            raise ValueError(f"{text_file} has {len(tokens)} tokens, and needs at least 64.")
    windows = torch.tensor(tokens).unfold(0, 64, 64)
    theirs, ours = (losses(model, windows, steps, fused_clipping) for fused_clipping in (False, True))
    print(f"{'step':>5} {'torch':>9} {'Thalweg':>9}")
    for step in ours:
        print(f"{step:5} {theirs[step]:9.5f} {ours[step]:9.5f}")


if __name__ == "__main__":
    typer.run(main)
