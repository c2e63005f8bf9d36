"""Training gives the losses that it gives on Gloo."""

import copy

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch_ranks import IS_TORCH_2, in_group

if IS_TORCH_2:
    from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

WIDTH = 24  # 2, 3 and 4 ranks divide it.
STEPS = 5


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH))


def train(model, seed):
    batch = torch.randn(8, WIDTH, generator=torch.Generator().manual_seed(seed))
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.5), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = (model(batch) - batch).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def data_parallel(group):
    model = new_model()
    model[1].unused = nn.Parameter(torch.ones(1))
    model[1].register_buffer("buffer", torch.ones(1))
    wrapped = nn.parallel.DistributedDataParallel(
        model, process_group=group, bucket_cap_mb=0.001, find_unused_parameters=True
    )
    return train(wrapped, seed=group.rank())


def fully_sharded(group):
    model, mesh = new_model(), DeviceMesh.from_group(group, "cpu")
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    return train(model, seed=group.rank())


def tensor_parallel(group):
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    return train(parallelize_module(new_model(), DeviceMesh.from_group(group, "cpu"), plan), seed=0)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_losses_are_those_of_gloo(size, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")

    def body(rank, size):
        gloo = dist.new_group(backend="gloo")
        # Debian's torch has neither FSDP2 nor tensor parallelism.
        for method in [data_parallel, fully_sharded, tensor_parallel] if IS_TORCH_2 else [data_parallel]:
            losses = method(dist.group.WORLD)
            assert losses == pytest.approx(method(gloo), rel=1e-5), method.__name__
            assert losses[-1] < losses[0]

    in_group(size, body)


def test_ranks_may_run_out_of_batches_at_different_times():
    def body(rank, size):
        model = nn.parallel.DistributedDataParallel(new_model())
        with model.join():
            for _ in range(1 + 2 * rank):
                model(torch.ones(1, WIDTH)).sum().backward()
        dist.all_reduce(total := model.module[0].weight.detach().clone())
        torch.testing.assert_close(total, size * model.module[0].weight.detach())

    in_group(2, body)


if IS_TORCH_2:

    def test_pipeline_stages_on_a_device_mesh_get_the_gradients_of_the_whole_model():
        def body(rank, size):
            mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replica", "stage"))
            group, model = mesh.get_group("stage"), new_model()
            assert dist.get_backend(group) == "tutti"
            whole, batch, place = copy.deepcopy(model), torch.randn(8, WIDTH), group.rank()
            nn.functional.mse_loss(whole(batch), batch).backward()
            stage = PipelineStage([model[:2], model[2]][place], place, 2, torch.device("cpu"), group=group)
            schedule = Schedule1F1B(stage, 4, nn.functional.mse_loss)
            schedule.step(batch) if place == 0 else schedule.step(target=batch)
            torch.testing.assert_close(model[2 * place].weight.grad, whole[2 * place].weight.grad)

        in_group(4, body)
