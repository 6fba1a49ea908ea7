"""Every implementation against the float64 reference."""

from functools import partial

import pytest
import torch

from tune_hmc.kernels import chunked, cpu, reference
from tune_hmc.kernels.optimiser import AdamWGroup, AdamWState
from tune_hmc.spaces.hyperparameters import MAX_TEMPERATURE, MIN_TEMPERATURE

TEMPERATURES = [MIN_TEMPERATURE, 2, 5, 20, MAX_TEMPERATURE]
GEOMETRIES = ["ordinary", "thin", "some thin", "far", "on the faces"]
needs_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
needs_interpreter = pytest.mark.skipif(torch.cuda.is_available(), reason="the card runs these kernels")


@pytest.fixture(
    params=[
        "numba",
        pytest.param("interpreter", marks=[pytest.mark.slow, needs_interpreter]),
        pytest.param("card", marks=[pytest.mark.gpu, needs_card]),
    ]
)
def backend(request):
    if request.param == "numba":
        return cpu, "cpu"
    pytest.importorskip("triton")
    from tune_hmc.kernels import cuda

    return cuda, "cuda" if request.param == "card" else "cpu"


def boxes(geometry, n_rows=5, n_labels=11, width=137):
    torch.manual_seed(0)
    points, centre = torch.randn(n_rows, width), torch.rand(n_labels, width)
    size = torch.rand(n_labels, width) + 0.01
    if geometry == "thin":
        size = 10 ** torch.empty_like(size).uniform_(-7, -3)
        centre = centre[0] + 2e-4 * torch.randn_like(centre)
        points = centre[0] + 2e-4 * torch.randn_like(points)
    elif geometry == "some thin":
        size[::2, ::5] = 1e-5
        points[0] = centre[0] + 1e-4 * torch.randn(width)
    elif geometry == "far":
        points *= 10 ** torch.linspace(0, 5, n_rows)[:, None]
        centre *= 10 ** torch.linspace(0, 3, n_labels)[:, None]
    elif geometry == "on the faces":
        centre, size = 0.1 * centre[0] + 1e-4 * torch.randn_like(centre), 0.1 * size[0].repeat(n_labels, 1)
        points = centre[0] + size[0] * points.sign() + 2e-4 * torch.randn_like(points)
    return points, centre, size


def assert_agrees(fused, plain, inputs, device="cpu"):
    ours = [tensor.to(device, copy=True).requires_grad_() for tensor in inputs]
    exact = [tensor.double().requires_grad_() for tensor in inputs]
    got, expected = fused(*ours), plain(*exact)
    upstream = torch.randn(expected.shape)
    got.backward(upstream.to(device))
    expected.backward(upstream.double())
    # Row by row, so that large values cannot hide the errors of small ones.
    assert ((got.cpu() - expected).norm(dim=1) / expected.norm(dim=1)).max() < 1e-4
    for tensor, truth in zip(ours, exact, strict=True):
        assert (tensor.grad.cpu() - truth.grad).norm() / truth.grad.norm() < 1e-3


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("temperature", TEMPERATURES)
def test_mbm(backend, geometry, temperature):
    module, device = backend
    fused, plain = (partial(m.mbm_log_probability, temperature=temperature) for m in (module, reference))
    assert_agrees(fused, plain, boxes(geometry), device)


@pytest.mark.parametrize("geometry", ["ordinary", "on the faces"])
@pytest.mark.parametrize("share", [0.05, 0.6])
def test_mbm_on_some_cells(backend, geometry, share):
    module, device = backend
    inputs = boxes(geometry, n_rows=9, n_labels=14)
    wanted = (torch.rand(9, 14) < share) | torch.eye(9, 14, dtype=torch.bool)
    fused = partial(module.mbm_log_probability, temperature=5, wanted=wanted.to(device))
    assert_agrees(fused, lambda *exact: reference.mbm_log_probability(*exact, 5) * wanted, inputs, device)
    assert not fused(*(tensor.to(device) for tensor in inputs)).cpu()[~wanted].any()


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_boxe(backend, geometry):
    module, device = backend
    assert_agrees(module.boxe_squared_distance, reference.boxe_squared_distance, boxes(geometry), device)


@pytest.mark.parametrize("shape", [(1, 1, 1), (67, 3, 8), (2, 19, 260)])
def test_odd_shapes(backend, shape):
    module, device = backend
    points, centre, size = boxes("ordinary", *shape)
    fused, plain = (partial(m.mbm_log_probability, temperature=5) for m in (module, reference))
    assert_agrees(fused, plain, (points + 4, centre, size), device)


def test_nan_is_not_hidden(backend):
    module, device = backend
    points, centre, size = (tensor.to(device) for tensor in boxes("ordinary"))
    points[0, 0] = torch.nan
    assert module.mbm_log_probability(points, centre, size, 5)[0].isnan().all()
    assert module.boxe_squared_distance(points, centre, size)[0].isnan().all()


@pytest.mark.parametrize("geometry", ["ordinary", "thin", "some thin", "far"])
@pytest.mark.parametrize("temperature", TEMPERATURES)
def test_containment(backend, geometry, temperature):
    module, device = backend
    is_interpreted = module is not cpu and device == "cpu"  # a program takes it 20 ms
    _, centre, size = boxes(geometry, n_labels=4 if is_interpreted else 11, width=300)
    pairs = torch.combinations(torch.arange(len(centre))).T
    fused = partial(module.mbm_containment, pairs=pairs.to(device), temperature=temperature)
    assert_agrees(
        fused, partial(reference.mbm_containment, pairs=pairs, temperature=temperature), (centre, size), device
    )


def test_adamw(backend):
    module, device = backend
    torch.manual_seed(0)
    exact = torch.randn(7, 301, dtype=torch.float64, requires_grad=True)
    weight, (mean, square) = exact.detach().float().to(device), torch.zeros(2, 7, 301, device=device)
    group = AdamWGroup(lr=0.01, weight_decay=0.5)
    optimiser = torch.optim.AdamW([exact], **group._asdict())
    steps = torch.zeros((), device=device)
    for _ in range(20):
        exact.grad = torch.randn_like(exact) * torch.logspace(-9, 2, 301)
        module.adamw([AdamWState(weight, exact.grad.float().to(device), mean, square, steps)], group)
        optimiser.step()
    torch.testing.assert_close(weight.cpu(), exact.float())


def test_several_threads():
    torch.set_num_threads(3)
    try:
        fused, plain = (partial(m.mbm_log_probability, temperature=5) for m in (cpu, reference))
        assert_agrees(fused, plain, boxes("ordinary"))
    finally:
        torch.set_num_threads(1)


def test_chunked(monkeypatch):
    monkeypatch.setattr(chunked, "CHUNK_ELEMENTS", 2000)
    fused, plain = (partial(m.mbm_log_probability, temperature=5) for m in (chunked, reference))
    assert_agrees(fused, plain, boxes("ordinary"))
    assert_agrees(chunked.boxe_squared_distance, reference.boxe_squared_distance, boxes("ordinary"))


@pytest.mark.parametrize("n_rows", [1, 4])
def test_few_rows_linear(n_rows):
    x, weight, size = boxes("ordinary", n_rows)
    assert_agrees(cpu.few_rows_linear, torch.nn.functional.linear, (x, weight, size[:, 0]))


def test_softplus():
    raw = torch.cat([torch.linspace(-60, 60, 5001), torch.tensor([1e-8, 1e6])])
    ours, exact = raw.clone().requires_grad_(), raw.double().requires_grad_()
    got, expected = cpu.positive(ours), torch.logaddexp(exact, torch.zeros(()))
    (3 * got.sum() + 3 * expected.sum()).backward()
    torch.testing.assert_close((got.double(), ours.grad.double()), (expected, exact.grad), rtol=1e-5, atol=0)
    assert cpu.positive(torch.tensor([torch.nan])).isnan()
