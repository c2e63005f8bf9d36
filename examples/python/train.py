"""Data-parallel training on the backend "tutti".

torchrun --standalone --nproc_per_node 2 train.py
"""

import torch
import torch.distributed as dist

import tutti.torch  # noqa: F401  (registers the backend)

dist.init_process_group("tutti")
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for step in range(30):
    batch = torch.randn(32, 16)
    loss = torch.nn.functional.mse_loss(model(batch), batch.sum(dim=1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    mean_loss = loss.detach()
    dist.all_reduce(mean_loss, dist.ReduceOp.AVG)
    if dist.get_rank() == 0 and step % 10 == 9:
        print(f"step {step + 1}: loss {mean_loss.item():.4f}")

dist.destroy_process_group()
