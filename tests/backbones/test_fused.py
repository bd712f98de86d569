"""The fused kernels and their CUDA graphs, against the plain network.

They need MASKFRONT_TEST_DEVICE=cuda. With Triton and TRITON_INTERPRET=1, all but capture runs on a CPU.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from maskfront.backbones.architectures.shape import ExpertShape, Shape
from maskfront.backbones.backbone import Backbone, load_backbone
from maskfront.backbones.feed import Feed, Past, Slab, block_horizons
from maskfront.backbones.kernels.tiles import BUCKETS
from maskfront.backbones.loading.weights import allocate
from maskfront.engine.engine import Engine
from maskfront.engine.service import EngineService
from tests.models import DEVICE, GOLDEN, backbone, request
from tests.rules.bench import PROMPT

ON_CUDA = DEVICE.startswith("cuda")
pytestmark = pytest.mark.skipif(not (ON_CUDA or os.environ.get("TRITON_INTERPRET")), reason="needs a GPU")
on_cuda = pytest.mark.skipif(not ON_CUDA, reason="needs a GPU")
PATHS = ["kernels", "graphs"]
SMALL = Shape(160, 72, 3, 3, 3, 100, rope_theta=5e5, norm_eps=1e-5, max_length=4096)
YARN = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 16, "llama_4_scaling_beta": 0.1}
SHAPES = {
    "heads of 24": SMALL,
    "shared heads of 128, with a bias": replace(SMALL, width=512, heads=4, kv_heads=2, qkv_bias=True),
    "many heads": replace(SMALL, width=320, heads=20, kv_heads=4, mlp_width=1100),
    "normed heads that half turn": replace(SMALL, head_dim=48, kv_heads=1, qk_norm=True, rotary_share=0.5),
    "scaled positions": replace(SMALL, head_dim=32, rope_scaling=YARN),
}
EXPERTS = replace(
    SMALL, experts=ExpertShape(8, 8, 32, 32, groups=2, kept_groups=2, scale=2.5, dense_layers=1)
)


@cache
def built(name, dtype, path):
    """The same random weights, exact in each dtype, on each path."""
    shape, generator = {**SHAPES, "experts": EXPERTS}[name], torch.Generator().manual_seed(0)
    network = allocate(shape, torch.device(DEVICE), dtype)
    for weight in network.state_dict().values():
        noise = torch.randn(weight.shape, generator=generator)
        weight.copy_((noise * weight.shape[-1] ** -0.5 if weight.dim() > 1 else 1 + noise / 4).bfloat16())
    net = Backbone(backbone("llada").description, network, path)
    if path != "plain" and not ON_CUDA:
        from maskfront.backbones.kernels.fused import FusedTransformer

        class Uncaptured(FusedTransformer):
            def _capture(self):
                self._graphs = {rows: self._padded_to(rows) for rows in BUCKETS}

        net.fused = Uncaptured(network, graphs=path == "graphs")
    assert (net.fused is None) == (path == "plain")
    return net


def everything(net, seed, sizes):
    """The outputs of a batch that fills caches, and of one that reads them, with edits of all kinds."""
    rng, width = np.random.default_rng(seed), net.network.shape.width

    def feed(first, stop, **options):
        rows, vectors = stop - first, rng.normal(size=(2, width)).astype(np.float32)
        edits = {
            "allowed": (rng.random((rows, rows)) < 0.5) | np.eye(rows, dtype=bool),
            "embeddings": (np.array([rows // 2]), vectors[:1]),
            "nudge": (int(rng.integers(4)), slice(rows // 2, rows), vectors[1] / 4),
            "attention_layers": 2,
            "hidden_layers": 4,
        }
        chosen = {name: edit for name, edit in edits.items() if rng.random() < 0.4}
        return Feed(rng.integers(160, size=rows), np.arange(first, stop), **chosen, **options)

    fills, steps = net.run([feed(0, size, keep_kv=True) for size in sizes]), [feed(0, 5)]
    for size, filled in zip(sizes, fills, strict=True):
        first, stop = sorted(rng.choice(size + 1, 2, replace=False).tolist())
        spans = (slice(0, first), slice(stop, size))[: rng.integers(1, 3)]
        steps.append(feed(first, stop, past=Past(filled.kv, spans)))
    caches = [net.new_cache(size + 9) for size in sizes]
    blocks = [
        feed(0, size, past=Past(cache, (slice(0, 0),)), stored=size - 1, horizons=block_horizons(size, 4))
        for size, cache in zip(sizes, caches, strict=True)
    ]
    later = [
        feed(size - 1, size + 8, past=Past(cache, (slice(0, size - 1),)), stored=4, context_rows=4)
        for size, cache in zip(sizes, caches, strict=True)
    ]
    outputs = [*fills, *net.run(steps + blocks), *net.run(later)]
    assert isinstance(fills[0].kv, Slab) == bool(net.fused)
    tensors = [t for out in outputs for t in (out.features, out.attention, *out.hidden, *out.kv)]
    tensors += [cache.pieces[0][:, : size + 3] for size, cache in zip(sizes, caches, strict=True)]
    return [tensor.float() for tensor in tensors if tensor is not None]


def worst_error(ours, exact):
    return torch.stack([(a - b).norm() / b.norm() for a, b in zip(ours, exact, strict=True)]).max().item()


def batches():
    """Larger ones come between smaller, so that the padding holds what they left."""
    yield from [(3, 70, 1, 130), (17,), (2, 2, 2), (64, 65)]
    if ON_CUDA:
        yield from [(700, 324), (2,) * 90, (900, 300, 40), (15,), *((rows,) for rows in BUCKETS[::3])]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("shape", SHAPES)
def test_float32_gives_what_the_plain_network_does(shape, path):
    fast, plain = built(shape, torch.float32, path), built(shape, torch.float32, "plain")
    for seed, sizes in enumerate(batches()):
        assert worst_error(everything(fast, seed, sizes), everything(plain, seed, sizes)) < 2e-5, sizes


@on_cuda
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", SHAPES)
def test_16_bits_are_as_near_to_float32_as_the_plain_network_is(shape, dtype, path):
    nets = built(shape, dtype, path), built(shape, dtype, "plain"), built(shape, torch.float32, "plain")
    for seed, sizes in enumerate(batches()):
        fast, plain, exact = (everything(net, seed, sizes) for net in nets)
        assert worst_error(fast, exact) < 1.5 * worst_error(plain, exact), sizes


@pytest.mark.parametrize("path", PATHS)
def test_a_sequence_of_nan_harms_neither_its_neighbours_nor_the_next_batch(path):
    net, clean = built("heads of 24", torch.float32, path), Feed(np.arange(5), np.arange(5))
    spoilt = Feed(
        np.arange(9), np.arange(9), embeddings=(np.array([0]), np.full((1, 72), np.nan, np.float32))
    )
    (alone,), (beside, nan), (after,) = net.run([clean]), net.run([clean, spoilt]), net.run([clean])
    assert nan.features.isnan().all()
    torch.testing.assert_close([beside.features, after.features], [alone.features] * 2)


@pytest.mark.parametrize("path", PATHS)
def test_a_cache_that_the_plain_network_filled_is_read_by_it(path):
    fast, plain = built("heads of 24", torch.float32, path), built("heads of 24", torch.float32, "plain")
    (filled,) = plain.run([Feed(np.arange(9), np.arange(9), keep_kv=True)])
    step = [Feed(np.arange(4, 9), np.arange(4, 9), Past(filled.kv, (slice(0, 4),)))]
    assert torch.equal(fast.run(step)[0].features, plain.run(step)[0].features)


@on_cuda
@pytest.mark.parametrize("path", PATHS)
def test_experts_in_bfloat16_are_as_near_to_float32_as_the_plain_networks_are(path):
    """Every expert is chosen, or rounding would swap some."""
    fast, plain = built("experts", torch.bfloat16, path), built("experts", torch.bfloat16, "plain")
    assert bool(fast.fused._graphs) == (path == "graphs" and torch.cuda.get_device_capability()[0] in (9, 10))
    for seed, sizes in enumerate(batches()):
        exact = everything(built("experts", torch.float32, "plain"), seed, sizes)
        errors = [worst_error(everything(net, seed, sizes), exact) for net in (fast, plain)]
        assert errors[0] < 1.5 * errors[1], sizes


def mixed_requests():
    return [
        request(PROMPT, "quota", block=8, cache="dual"),
        request(PROMPT[:3], "threshold", block=4, cache="prefix"),
        request(PROMPT, "axon"),
        request(PROMPT, "klass", guidance={"name": "cfg", "omega": 1}),
        request(PROMPT, "wino"),
    ]


def decoded_ids(net):
    return [decoded.ids for decoded in Engine(net).decode(mixed_requests())]


@on_cuda
def test_after_loading_nothing_is_compiled_captured_or_kept(monkeypatch):
    from maskfront.backbones.kernels import triton_ops

    monkeypatch.setenv("MASKFRONT_CUDA_PATH", "graphs")
    net, replays = load_backbone(str(GOLDEN / "llada"), device=DEVICE, dtype="float16"), []
    for kernel in (triton_ops._attend, triton_ops._rotate, triton_ops._gated):
        monkeypatch.setattr(kernel, "_do_compile", None)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", None)
    monkeypatch.setitem(net.fused._graphs, 16, [lambda: replays.append(1)] * 3)
    net.run([Feed(np.arange(5), np.arange(5))])
    assert len(replays) == 3
    decoded_ids(net)
    held = torch.cuda.memory_allocated()
    for rows in (17, 333, 1024, 1025, 3000):
        net.run([Feed(np.zeros(rows, int), np.arange(rows), keep_kv=True)])
    decoded_ids(net)
    assert torch.cuda.memory_allocated() <= held


@on_cuda
def test_a_step_synchronises_once_by_cudas_own_count():
    engine = Engine(backbone("llada"))
    for one in mixed_requests():
        engine.submit(one)
    for _ in range(4):
        with pytest.warns(UserWarning, match="called a synchronizing") as caught:  # noqa: PT031
            torch.cuda.set_sync_debug_mode("warn")
            try:
                engine.step()
            finally:
                torch.cuda.set_sync_debug_mode("default")
        waits = [f"{one.filename}:{one.lineno}" for one in caught if "called a sync" in str(one.message)]
        assert len(waits) == 1, waits


@on_cuda
def test_services_share_a_backbone_that_was_loaded_beside_a_training_thread():
    loaded, done, started = backbone("llada"), threading.Event(), threading.Event()
    expected = decoded_ids(Backbone(loaded.description, loaded.network, "plain"))

    def train():
        weight = torch.zeros(64, device=DEVICE, requires_grad=True)
        optimiser = torch.optim.Adam([weight], 0.1)
        while not done.is_set():
            optimiser.zero_grad()
            (loss := (weight - 1).square().mean()).backward()
            optimiser.step()
            last = loss.item()
            started.set()
        return last

    with ThreadPoolExecutor(1) as trainer:
        training = trainer.submit(train)
        try:
            assert started.wait(120)
            net = Backbone(loaded.description, loaded.network, "graphs")
            services = [EngineService(Engine(net)) for _ in range(3)]
            futures = [service.submit(one) for service in services for one in mixed_requests() * 2]
            assert [future.result(120).ids for future in futures] == expected * 6
        finally:
            done.set()
    assert net.fused
    assert training.result() < 0.5


@on_cuda
@pytest.mark.parametrize("model", ["mdlm", "sedd"])
def test_other_networks_are_not_fused(model):
    assert backbone(model).fused is None
