"""FSDP2 with global clipping and a distributed checkpoint, which any number of ranks can resume.

torchrun --nproc-per-node 2 examples/sharded.py FOLDER
"""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from thalweg import optim
from thalweg.speed.models import mlp

folder = Path(sys.argv[1])
dist.init_process_group("gloo")
torch.manual_seed(0)
model = fully_shard(mlp(8, 32, 1), mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
optimizer = optim.AdamW(model.parameters(), lr=0.01, max_grad_norm=1.0)


def checkpoint():
    weights, state = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": state}


if (folder / ".metadata").exists():
    dcp.load(saved := checkpoint(), checkpoint_id=folder)
    set_state_dict(model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"])

torch.manual_seed(dist.get_rank())
for _ in range(50):
    x = torch.randn(32, 8)
    optimizer.zero_grad()
    loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
    loss.backward()
    optimizer.step()

dcp.save(checkpoint(), checkpoint_id=folder)
if dist.get_rank() == 0:
    print(f"loss {loss:.3f}, gradient norm {optimizer.grad_norm:.3f}, back ends {optimizer.backends}")
dist.destroy_process_group()
# With any optimizer, gloo aborts if Python exits while its threads still release the last tensors.
time.sleep(0.5)
