"""The verdicts of `watch` on correct and faulty Opacus optimizers."""

import functools

import pytest
import torch
from opacus.optimizers import DPOptimizer
from opacus.schedulers import ExponentialNoise, StepGradClip
from torch import nn

import mia_audit as mia
from specimens.training_digits import (
    FAULTS,
    GHOST,
    HIDDEN_FAULTS,
    PER_LAYER,
    SIGMA,
    autoregressive,
    cnn,
    digits,
    mlp,
    private,
    tightening_audit,
    with_batches,
    with_clipping_at,
    with_noise,
    with_one_noise,
)

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")


def after_noise(run, change):
    """Post-process every noisy gradient in the optimizer's step hook."""

    def hook(optimizer):
        for i, p in enumerate(optimizer.params):
            p.grad = change(i, p.grad)

    run.optimizer.attach_step_hook(hook)
    return run


def clipping_by(run, clipped_sums):
    class Custom(DPOptimizer):
        def clip_and_accumulate(self):
            for p, total in zip(self.params, clipped_sums(self.grad_samples), strict=True):
                p.summed_grad = total

    run.optimizer.__class__ = Custom
    return run


def norms(parts):
    return torch.cat([g.flatten(1) for g in parts], 1).norm(dim=1) + 1e-9


def weighted(parts, factors):
    return [torch.einsum("i,i...", factors, g) for g in parts]


def top_tenth(_, grad):
    return grad * (grad.abs() >= grad.abs().quantile(0.9))


def test_a_correct_run_gets_a_bound_just_below_the_claim():
    result = private().audit(400)
    assert isinstance(result, mia.AuditResult)
    assert (result.verdict, result.findings, result.steps) == ("not refuted", {}, 400)
    assert result.claim == mia.GDP(1 / SIGMA)
    assert 0.88 / SIGMA < result.lower_bound < 1 / SIGMA
    assert result.clip_ratio == pytest.approx(1, abs=0.03)
    assert result.noise_ratio == pytest.approx(1, abs=0.02)
    assert "no proof" in str(result)


def test_correct_runs_are_seldom_accused():
    # With a true rate of 5%, four or more of 20 has probability 0.016.
    assert sum(private(seed=seed).audit(40, seed).violated for seed in range(20)) <= 3


def noise_in_the_sum():
    def sums(parts):
        clipped = weighted(parts, (1 / norms(parts)).clamp(max=1))
        return [total + SIGMA * torch.randn_like(total) for total in clipped]

    return with_noise(clipping_by(private(), sums), torch.zeros_like)


def low_pass(memory, weight):
    kept = {}

    def change(i, grad):
        kept[i] = memory * kept.get(i, 0) + weight * grad
        return kept[i].clone()

    return change


def with_extra(extra):
    return with_noise(private(), lambda p: torch.randn_like(p) + extra(p))


def padded_run():
    def pad(loader):
        for inputs, targets in loader:
            room = 128 - len(inputs)
            ignored = torch.full((room,), -100)
            yield torch.cat([inputs, inputs.new_zeros(room, 64)]), torch.cat([targets, ignored])

    return with_batches(private(loss_reduction="sum", lr=0.002), pad)


CORRECT = {
    "per-layer clipping": lambda: private(**PER_LAYER),
    "ghost clipping": lambda: private(mlp, **GHOST),
    "Adam on a CNN": lambda: private(cnn, base=torch.optim.Adam, lr=0.01, batch=16),
    "a summed loss": lambda: private(loss_reduction="sum", lr=0.002),
    "expanded weights": lambda: private(mlp, grad_sample_mode="ew", batch=16),
    "more noise": lambda: private(noise_multiplier=2 * SIGMA),
    "a smaller norm, with noise to match": lambda: private(max_grad_norm=0.3),
    "normalised gradients": lambda: clipping_by(private(), lambda g: weighted(g, 1 / norms(g))),
    "noise added while clipping": noise_in_the_sum,
    "a halved gradient": lambda: after_noise(private(), lambda i, g: g / 2),
    "a doubled gradient": lambda: after_noise(private(), lambda i, g: g * 2),
    "one tensor damped": lambda: after_noise(private(), lambda i, g: g * (0.3 if i else 1)),
    "one tensor zeroed": lambda: after_noise(private(), lambda i, g: g * (1 - i)),
    "a sparsified gradient": lambda: after_noise(private(), top_tenth),
    "a clamped gradient": lambda: after_noise(private(), lambda i, g: g.clamp(-0.02, 0.02)),
    "a quantised gradient": lambda: after_noise(private(), lambda i, g: (g * 64).round() / 64),
    "only the gradient's sign": lambda: after_noise(private(), lambda i, g: g.sign() * SIGMA / 62),
    "a lightly clamped gradient": lambda: after_noise(private(), lambda i, g: g.clamp(-0.05, 0.05)),
    "a low-pass filter": lambda: after_noise(private(), low_pass(0.8, 0.2)),
    "momentum in the hook": lambda: after_noise(private(), low_pass(0.8, 1.0)),
    "a centred gradient": lambda: after_noise(private(), lambda i, g: g - g.mean(-1, keepdim=True)),
    "extra heavy-tailed noise": lambda: with_extra(lambda p: 2 * torch.randn_like(p) ** 3),
    "extra correlated noise": lambda: with_extra(autoregressive(0.95)),
    "batches padded to one size": padded_run,
    "empty batches": lambda: private(data=digits(0, 40), batch=1),
    "full batches": lambda: private(data=digits(0, 40), batch=40),
}


@pytest.mark.parametrize("name", CORRECT)
def test_private_variants_are_not_accused(name):
    assert CORRECT[name]().audit(80).findings == {}


@pytest.mark.parametrize("name", FAULTS)
def test_common_faults_are_refuted_under_their_own_name(name):
    finding, build = FAULTS[name]
    result = build().audit(100)
    assert result.violated
    assert list(result.findings) == [finding]
    assert result.findings[finding].split()[-1] in str(result)


@pytest.mark.parametrize("name", HIDDEN_FAULTS)
def test_faults_that_keep_the_variance_and_the_loader_are_refuted(name):
    finding, build = HIDDEN_FAULTS[name]
    assert list(build(seed=0).audit(100).findings) == [finding]


@pytest.mark.parametrize(
    ("sigma", "options"),
    [(1, {}), (8, {}), (16, {}), (16, {"batch": 1}), (1, {"batch": 200}), (1, {"batch": 1})],
)
def test_a_tightening_clip_schedule_is_no_fault(sigma, options):
    data = digits(0, 200) if options else None
    assert tightening_audit(sigma, 0, 16, data=data, **options).findings == {}


def test_a_schedule_that_lowers_only_the_noise_is_refuted():
    assert "noise" in tightening_audit(SIGMA, 0, 12, **GHOST).findings
    assert "noise" in with_clipping_at(private(max_grad_norm=0.5), 1.0).audit(60).findings


def test_the_printed_result_keeps_its_figures_apart_from_the_accountants():
    assert "not the accountant's epsilon" in " ".join(str(private().audit(20)).split())


def every_tenth_step_bare():
    calls = iter(range(10**6))
    return with_noise(private(), lambda p: torch.randn_like(p) * (next(calls) // 2 % 10 != 9))


def embedding_run():
    def model():
        return nn.Sequential(nn.Embedding(500, 2), nn.Flatten(), nn.Linear(128, 10))

    inputs, targets = digits()
    return private(model, data=((16 * inputs).long(), targets), batch=16)


def seeded_each_time(p):
    return torch.randn(p.shape, generator=torch.Generator().manual_seed(1))


def noise_cycle():
    noise, calls = functools.cache(lambda p, _: torch.randn_like(p)), iter(range(10**6))
    return with_noise(private(), lambda p: noise(p, next(calls) // 2 % 29))


def each_tensor_at_the_norm(parts):
    return [weighted([g], (1 / norms([g])).clamp(max=1))[0] for g in parts]


RARER = {
    "no noise": ("noise", lambda: private(noise_multiplier=0.0), "none of"),
    "no noise on the bias": (
        "noise",
        lambda: with_noise(private(), lambda p: torch.randn_like(p) * (p.ndim > 1)),
        "parameter 1",
    ),
    "noise only where a sparse gradient is not zero": (
        "noise",
        lambda: with_noise(embedding_run(), lambda p: torch.randn_like(p) * (p.summed_grad != 0)),
        "parameter 0",
    ),
    "no noise in some steps": ("noise", every_tenth_step_bare, "in step 10"),
    "one noise value per tensor": (
        "fresh noise",
        lambda: with_noise(private(), lambda p: torch.randn(())),
        "not independent",
    ),
    "noise shared by rows": (
        "fresh noise",
        lambda: with_noise(private(), lambda p: torch.randn(p.shape[-1])),
        "not independent",
    ),
    "uniform noise": (
        "noise law",
        lambda: with_noise(private(), lambda p: (torch.rand_like(p) - 0.5) * 12**0.5),
        "not Gaussian",
    ),
    "half of the variance shared by a tensor": (
        "fresh noise",
        lambda: with_noise(private(), lambda p: (torch.randn_like(p) + torch.randn(())) / 2**0.5),
        "other coordinates",
    ),
    "a fixed seed": ("fresh noise", lambda: with_noise(private(), seeded_each_time), "step 2"),
    "noise that repeats each epoch": ("fresh noise", noise_cycle, "step 30"),
    "clipping by value": (
        "clipping",
        lambda: clipping_by(private(), lambda parts: [g.clamp(-1, 1).sum(0) for g in parts]),
        "too loose",
    ),
    "a norm that omits the bias": (
        "clipping",
        lambda: clipping_by(private(), lambda g: weighted(g, (1 / norms(g[:1])).clamp(max=1))),
        "too loose",
    ),
    "each tensor at the whole norm": (
        "clipping",
        lambda: clipping_by(private(), each_tensor_at_the_norm),
        "too loose",
    ),
    "clipping 2% too high": ("clipping", lambda: with_clipping_at(private(), 1.02), "1.02"),
    "per-layer, too little noise": (
        "noise",
        lambda: private(**PER_LAYER, noise_multiplier=1.1),
        "Too little",
    ),
    "ghost, halved noise": ("noise", lambda: private(**GHOST, noise_multiplier=0.75), "Too little"),
    "ghost, one noise": ("fresh noise", lambda: with_one_noise(private(**GHOST)), "step 2"),
    "ghost, shuffled": ("sampling", lambda: private(**GHOST, poisson_sampling=False), "shuffled"),
}


@pytest.mark.parametrize("name", RARER)
def test_rarer_faults_are_refuted_too(name):
    finding, build, words = RARER[name]
    result = build().audit(70)
    assert list(result.findings) == [finding]
    assert words in result.findings[finding]


def test_ghost_clipping_at_a_larger_norm_is_refuted():
    run = private(**GHOST)
    run.model.max_grad_norm = 1.5  # The module clips; the optimizer's norm sets the noise.
    assert "1.5 times" in run.audit(60).findings["clipping"]


def test_a_large_noise_multiplier_is_tested_as_sharply():
    assert "noise" in private(noise_multiplier=8.0).audit(200, noise_multiplier=10).findings


def test_a_false_norm_with_noise_to_match_is_not_called_a_leak():
    result = private(max_grad_norm=2.0).audit(100)
    assert list(result.findings) == ["clipping"]
    assert "mu" not in str(result).splitlines()[0]
    assert "privacy may be intact" in " ".join(str(result).split())


def test_clipping_the_sum_does_not_read_as_a_pass():
    def sums(parts):
        totals = [g.sum(0, keepdim=True) for g in parts]
        return weighted(totals, (1 / norms(totals)).clamp(max=1))

    result = clipping_by(private(), sums).audit(60)
    assert result.verdict == "inconclusive"
    assert "batch's sum" in result.notes[0]


@pytest.mark.parametrize("stated", [SIGMA, None])
def test_a_noise_scheduler_is_a_fault_only_against_a_stated_multiplier(stated):
    run = private()
    noise = ExponentialNoise(run.optimizer, gamma=0.8)
    clip = StepGradClip(run.optimizer, step_size=1, gamma=0.9)
    with run.watch(noise_multiplier=stated, seed=0) as auditor:
        for _ in range(4):
            run.train(20)
            noise.step()
            clip.step()
    result = auditor.result()
    assert list(result.findings) == (["noise"] if stated else [])
    assert bool(stated) != any("moved between" in note for note in result.notes)
