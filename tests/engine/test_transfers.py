"""On a GPU, each read of a tensor by the host waits for the device. A step makes one, whatever it holds."""

import torch

from maskfront.engine.engine import Engine
from tests.models import backbone, request
from tests.rules.bench import PROMPT

WAITS = {"cpu", "item", "tolist", "nonzero", "unique", "__bool__", "__int__", "__float__", "__index__"}


class Counting(torch.overrides.TorchFunctionMode):
    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.waits += function.__name__ in WAITS
        return function(*args, **(kwargs or {}))


def test_a_step_of_mixed_recipes_waits_once():
    engine = Engine(backbone("llada"), memo_bytes=1 << 24)
    for one in (
        request(PROMPT, "quota", block=8, cache="dual"),
        request(PROMPT[:3], "dream", temperature=1, top_p=0.9),
        request(PROMPT, "axon"),
        request(PROMPT, "klass", guidance={"name": "cfg", "omega": 1}),
        request(PROMPT, "wino"),
    ):
        engine.submit(one)
    for _ in range(4):
        with Counting() as counting:
            engine.step()
        assert counting.waits == 1
