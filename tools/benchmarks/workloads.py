"""The work that PyTorch is timed on. One rank sends to itself, which launches a real NCCL kernel."""

import functools
import importlib
from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist
from torch import nn

Work = Callable[[int], None]  # does one run, and is told whether that is traced


def join_alone() -> None:
    dist.init_process_group(
        "nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=torch.device("cuda:0")
    )


def exchange() -> Work:
    join_alone()
    sent, received = torch.ones(2, device="cuda"), torch.ones(2, device="cuda")

    def run(_traced: int) -> None:
        dist.all_to_all_single(received, sent)
        torch.cuda.synchronize()

    return run


def encoder() -> nn.TransformerEncoder:
    """19 million parameters."""
    layer = nn.TransformerEncoderLayer(d_model=512, nhead=8, dim_feedforward=2048, batch_first=True)
    return nn.TransformerEncoder(layer, num_layers=6).cuda()


def training_step(model: nn.Module, sequences: int) -> Work:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batch = torch.randn(sequences, 256, 512, device="cuda")

    def run(_traced: int) -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        torch.cuda.synchronize()

    return run


def ddp_step(sequences: int) -> Work:
    join_alone()
    return training_step(nn.parallel.DistributedDataParallel(encoder()), sequences)


class ShardToSelf:
    """FSDP2's all-gather and reduce-scatter for one of two ranks. The other's shard is a copy of its own."""

    def __init__(self, group: dist.ProcessGroup) -> None:
        self._group = group

    def allocate(self, size: Sequence[int], *, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        return torch.empty(*size, dtype=dtype, device=device)

    def __call__(
        self, output_tensor: torch.Tensor, input_tensor: torch.Tensor, async_op: bool = False, **_: object
    ) -> dist.Work | None:
        shard = min(output_tensor.numel(), input_tensor.numel())
        return dist.all_to_all_single(
            output_tensor[-shard:], input_tensor[:shard], group=self._group, async_op=async_op
        )


def fsdp_step() -> Work:
    """FSDP2 makes no call on one rank, so it is told of two."""
    importlib.import_module("torch.testing._internal.distributed.fake_pg")
    fsdp = importlib.import_module("torch.distributed.fsdp")
    dist.init_process_group("fake", store=dist.HashStore(), rank=0, world_size=2)
    to_self = ShardToSelf(dist.new_group([0], backend="nccl"))
    mesh = dist.init_device_mesh("cuda", (2,))
    model = encoder()
    for layer in model.layers:
        fsdp.fully_shard(layer, mesh=mesh)
        layer.set_custom_all_gather(to_self)
        layer.set_custom_reduce_scatter(to_self)
    return training_step(fsdp.fully_shard(model, mesh=mesh), 16)


class DecoderLayer(nn.Module):  # type: ignore[misc]  # the checker has no PyTorch
    """One rank's share under tensor parallelism, which sums after the attention and after the perceptron."""

    BATCH, WIDTH, HEADS, CONTEXT = 8, 1024, 16, 512

    def __init__(self) -> None:
        super().__init__()
        width = self.WIDTH
        self.norm = nn.RMSNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
        self.up, self.down = nn.Linear(width, 4 * width, bias=False), nn.Linear(4 * width, width, bias=False)
        self.register_buffer(
            "cache", torch.randn(2, self.BATCH, self.HEADS, self.CONTEXT, width // self.HEADS)
        )

    @staticmethod
    def summed(part: torch.Tensor) -> torch.Tensor:
        whole = torch.empty_like(part)
        dist.all_to_all_single(whole, part)
        return whole

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        heads = self.qkv(self.norm(tokens)).view(self.BATCH, 3, self.HEADS, 1, -1).transpose(0, 1)
        self.cache[:, :, :, -1:] = heads[1:]
        attended = nn.functional.scaled_dot_product_attention(heads[0], self.cache[0], self.cache[1])
        tokens = tokens + self.summed(self.out(attended.reshape(self.BATCH, -1)))
        return tokens + self.summed(self.down(nn.functional.silu(self.up(self.norm(tokens)))))


def decode_step() -> Work:
    """One token for each of 8 sequences through 24 layers, as a graph. Each side captures its own."""
    join_alone()
    model = (
        nn.Sequential(*(DecoderLayer() for _ in range(24))).to("cuda", torch.bfloat16).requires_grad_(False)
    )
    tokens = torch.randn(DecoderLayer.BATCH, DecoderLayer.WIDTH, device="cuda", dtype=torch.bfloat16)
    graphs: dict[int, torch.cuda.CUDAGraph] = {}

    def run(traced: int) -> None:
        if traced not in graphs:
            model(tokens)
            graphs[traced] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graphs[traced]):
                model(tokens)
        graphs[traced].replay()
        torch.cuda.synchronize()

    return run


WORKLOADS: dict[str, Callable[[], Work]] = {
    "exchange": exchange,
    "decode": decode_step,
    "fsdp": fsdp_step,
    # The number of sequences decides what sets the pace on an H100.
    "ddp_host": functools.partial(ddp_step, 16),
    "ddp_gpu": functools.partial(ddp_step, 384),
}
