"""The polynomials' error bounds, the Triton build, and the check that guards it."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.special import expit

from tests.helpers import ROOT
from tune_hmc.kernels import chunked, constants, cpu, dispatch

T = np.concatenate([np.linspace(1e-3, 30, 3000), np.geomspace(30, 500, 100)])
SOFTPLUS = np.log1p(np.exp(-T))


@pytest.mark.parametrize(
    ("coefficients", "exact", "bound"),
    [
        (constants.SOFTPLUS_TAIL, SOFTPLUS, 2e-5),
        (constants.SIGMOID_TAIL, expit(-T), 2e-4),
        (constants.SLOPE_TAIL, 1 - expit(-T) / SOFTPLUS, 1e-4),
    ],
)
def test_tails(coefficients, exact, bound):
    assert np.abs(np.polyval(coefficients, T) ** -4 - exact).max() < bound


def test_ratios():
    loss = T - T * np.polyval(constants.LOSS_NUMERATOR, T) / np.polyval(constants.LOSS_DENOMINATOR, T)
    np.testing.assert_allclose(loss, np.log(np.log(2) / SOFTPLUS), rtol=1e-5)
    gain = 1 + T * np.polyval(constants.GAIN_NUMERATOR, T) / np.polyval(constants.GAIN_DENOMINATOR, T)
    np.testing.assert_allclose(gain, (T + SOFTPLUS) / np.log(2), rtol=2e-5)


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from tune_hmc.kernels.cuda import containment, optimiser, points

kernels = [(containment.forward, containment.TILE), (containment.backward, containment.TILE)]
kernels += [(optimiser.update, optimiser.TILE)]
for form in {"BOXE": False, "SAMPLED": False}, {"BOXE": False, "SAMPLED": True}, {"BOXE": True, "SAMPLED": False}:
    kernels += [(points.forward, points.FORWARD_TILE | form), (points.backward, points.BACKWARD_TILE | form)]
known = dict.fromkeys(["per_temperature", "scale", "lr", "weight_decay", "beta1", "beta2", "eps"], "fp32")
known |= dict.fromkeys(["n_rows", "n_labels", "n_pairs", "n_values", "width"], "i32") | {"pairs": "*i64"}
for kernel, tile in kernels:
    fixed = {name: value for name, value in tile.items() if name.isupper()}
    types = {name: "constexpr" if name in fixed else known.get(name, "*fp32") for name in kernel.arg_names}
    for architecture in 75, 80, 90:
        source = triton.compiler.ASTSource(kernel, types, fixed)
        built = triton.compile(source, GPUTarget("cuda", architecture, 32), {"num_warps": tile["num_warps"]})
        print(len(built.asm["cubin"]) > 0 and f"sm_{architecture}" in built.asm["ptx"])
"""
CPU = torch.device("cpu")


@pytest.mark.slow
def test_triton_kernels_compile_for_turing_ampere_and_hopper():
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 27, done.stderr


def test_a_right_backend_is_kept():
    assert dispatch.backend_or_fallback(CPU) is cpu


@pytest.mark.parametrize("name", ["mbm_log_probability", "boxe_squared_distance", "mbm_containment"])
def test_a_wrong_backend_is_replaced(monkeypatch, name):
    right = getattr(cpu, name)
    monkeypatch.setattr(cpu, name, lambda *inputs: 1.001 * right(*inputs))
    with pytest.warns(UserWarning, match="off by a relative"):
        assert dispatch.backend_or_fallback(CPU) is chunked


def test_a_missing_backend_is_replaced(monkeypatch):
    monkeypatch.setitem(dispatch.FUSED, "cpu", "no_such_module")
    with pytest.warns(UserWarning, match="falls back"):
        assert dispatch.backend_or_fallback(CPU) is chunked


@pytest.mark.slow
def test_an_edited_helper_is_compiled_anew(tmp_path):
    shutil.copytree(ROOT / "tune_hmc", tmp_path / "tune_hmc", ignore=shutil.ignore_patterns("__pycache__"))
    program = "import torch, tune_hmc.kernels as kernels; print(kernels.softplus(torch.tensor([50.0])).item())"
    maths = tmp_path / "tune_hmc/kernels/cpu/maths.py"
    before = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    maths.write_text(maths.read_text().replace("return ZERO if x < ZERO else x ", "return x + x "))
    assert (float(before), float(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))) == (50, 100)


def test_the_kernels_inline_nothing_that_their_cache_does_not_watch():
    for path in (ROOT / "tune_hmc/kernels/cpu").glob("[a-z]*.py"):
        imported = set(re.findall(r"from tune_hmc\.([\w.]+ import (?:constants)?)", path.read_text()))
        assert imported <= {"support.jit import ", "kernels import constants", "kernels.cpu.maths import "}
