import pytest

from maskfront.config.spec import read_spec
from maskfront.errors import UserError
from maskfront.runtime.workers.placement import WorkerResources
from maskfront.sweeps.planning.forecast import forecast
from maskfront.sweeps.planning.planner import make_plan


@pytest.mark.parametrize(
    ("workers", "phrase"),
    [
        ("{min: 3, max: 2}", "workers.max: max .2. is below min"),
        ("{gpus: 1.5}", "workers.gpus: a worker cannot have 1.5 GPUs"),
        ("{gpus: 0, accelerator: H100}", "workers.accelerator: it names a GPU"),
    ],
)
def test_a_pool_that_cannot_be_is_refused_with_the_spec(workers, phrase):
    with pytest.raises(UserError, match=phrase):
        read_spec("demo", [f"workers={workers}"])


@pytest.mark.parametrize(
    ("resources", "capacity"),
    [
        (WorkerResources(1, 0), 3),
        (WorkerResources(0.4, 0), 6),
        (WorkerResources(0.1, 0), 30),
        (WorkerResources(2, 0), 1),
        (WorkerResources(4, 0), 0),
        (WorkerResources(1, 0, "A10G"), 3),
        (WorkerResources(1, 0, "H100"), 0),
        (WorkerResources(0, 3), 2),
    ],
    ids=str,
)
def test_how_many_workers_a_node_holds(resources, capacity):
    assert resources.capacity_of({"CPU": 8, "GPU": 3, "accelerator_type:A10G": 1}) == capacity


def test_a_dry_run_from_no_workers_keeps_to_the_gpu_hours():
    pool = ["workers={min: 0, gpus: 1}", "budget.trials=10000000"]
    free, capped = (
        forecast(make_plan(read_spec("demo", pool + more), None)) for more in ([], ["budget.gpu_hours=0.05"])
    )
    assert free.seconds > capped.seconds == pytest.approx(30 + 0.05 * 3600)
