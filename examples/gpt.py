"""Train a small character-level GPT on a text file, then let it write."""

from pathlib import Path
from typing import Annotated

import torch
import typer

from thalweg import optim
from thalweg.cli.errors import plain_errors
from thalweg.speed.models import GPT, Characters


def main(
    text_file: Path,
    steps: Annotated[int, typer.Option(min=1)] = 500,
    bfloat16: Annotated[bool, typer.Option(help="Keep the weights and the state in bfloat16.")] = False,
    device: str = "cpu",
):
    with plain_errors():
        text = Characters(text_file.read_text(encoding="utf-8-sig"))
    torch.manual_seed(0)
    model = GPT(len(text.alphabet)).to(device, torch.bfloat16 if bfloat16 else torch.float32)
    optimizer = optim.AdamW(optim.decay_groups(model, 0.1), lr=3e-3, betas=(0.9, 0.99), max_grad_norm=1.0)
    schedule = optim.Warmup(optimizer, steps // 10, "cosine", total_steps=steps, final_factor=0.1)

    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss = model(*(part.to(device) for part in text.batch(16)))
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0 or step == steps:
            with torch.no_grad():
                held_out = model(*(part.to(device) for part in text.held_out()))
            print(f"step {step}: training loss {loss:.3f}, held-out loss {held_out:.3f}")

    tokens = torch.zeros(1, 1, dtype=torch.long, device=device)
    with torch.no_grad():
        for _ in range(300):
            chances = model(tokens[:, -model.context :])[:, -1].float().softmax(-1)
            tokens = torch.cat([tokens, torch.multinomial(chances, 1)], 1)
    print("".join(text.alphabet[token] for token in tokens[0]))


if __name__ == "__main__":
    typer.run(main)
