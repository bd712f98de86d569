"""What import-linter cannot see: late imports, and the layout of the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def modules_after(program):
    listing = f"{program}\nimport sys; print(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", listing], check=True, capture_output=True, text=True
        ).stdout.split()
    )


@pytest.mark.parametrize(
    ("program", "absent"),
    [
        ("import maskfront.cli", {"numpy", "pydantic", "ray", "torch"}),
        (
            "from maskfront.config.spec import read_spec; read_spec('demo')",
            {"mlflow", "optuna", "pyarrow", "ray", "scipy", "torch"},
        ),
        (
            "import maskfront.sweeps.run; from maskfront import plugins\n"
            "groups = ('rules', 'guidance', 'steering', 'tasks', 'fit')\n"
            "[plugins.load(g, n) for g in groups for n in plugins.names(g)]",
            {"datasets", "torch", "transformers"},
        ),
        (
            "import maskfront; maskfront.load('tiny').generate('shuffle ABCD')",
            {"mlflow", "ray", "sympy", "torch._dynamo", "transformers.modeling_utils"},
        ),
        (
            "from maskfront.backbones.description import describe\n"
            "model = describe('tiny'); model.decode([5])\n"
            "import sys; assert 'transformers' not in sys.modules\n"
            "model.encode('shuffle ABCD')",
            {"torch"},
        ),
    ],
    ids=["help", "refusing a spec", "the driver and every declaration", "generating", "a chat template"],
)
@pytest.mark.slow
def test_nothing_heavy_is_imported_needlessly(program, absent):
    assert not modules_after(program) & absent


def test_the_platform_folder_does_not_shadow_the_standard_library():
    assert not (ROOT / "platform" / "__init__.py").exists()


def test_tiny_is_small_enough_to_ship():
    files = (ROOT / "workloads/maskfront_workloads/tiny/checkpoint").rglob("*")
    assert 0 < sum(file.stat().st_size for file in files) < 5_000_000
