"""Ways to examine a rule: one step on readouts that a test makes up, or a whole decode pass by pass."""

import numpy as np
from hypothesis import strategies as st

from maskfront.backbones.feed import Feed
from maskfront.engine.engine import Engine
from maskfront.methods import Canvas, Readout, Recipe
from tests.models import backbone, decode, request

PROMPT = [93, 54, 28, 137, 26]
confidences = st.lists(st.integers(1, 99).map(lambda percent: percent / 100), min_size=1, max_size=12)


def blank_canvas(length, prompt=()):
    return Canvas(backbone("llada"), prompt, length, length)


def readout(**columns):
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    return Readout(**{name: a.astype(np.float32) if a.dtype.kind == "f" else a for name, a in arrays.items()})


def started(rule, canvas):
    return Recipe.model_validate({"rule": rule}).rule.begin(canvas)


def commits(rule, confidence, canvas=None, **columns):
    """What one step commits, fallback included. By default all is masked and there is no prompt."""
    canvas, seen = canvas or blank_canvas(len(confidence)), readout(confidence=confidence, **columns)
    chosen = started(rule, canvas).step(canvas, seen).commit
    return set((chosen if len(chosen) else seen.ranked(canvas.masked)[:1]).tolist())


def path(model, rule, prompt=PROMPT, **recipe):
    """What two decodes must share to count as the same: the tokens, when they came, and the passes."""
    decoded = decode(model, prompt, rule, **recipe)
    return decoded.ids, decoded.commit_steps, decoded.passes


def watch(model, rule, **recipe):
    """Yield the waiting job before each pass but the first, and once more when it has ended."""
    engine = Engine(backbone(model))
    job = engine.submit(request(PROMPT, rule, **recipe))
    while engine.busy:
        engine.step()
        yield job
    job.result()


def logits(model, ids, **feed):
    """A plain pass that bypasses the engine: a row of float64 for each position, with the mask still in."""
    network = backbone(model)
    feed = {"positions": np.arange(len(ids)), **feed}
    (output,) = network.run([Feed(np.array(ids), **feed)])
    rows = network.logits(output.features).double().cpu().numpy()
    return np.concatenate([rows[:1], rows[:-1]]) if network.info.shifted else rows


def distributions(model, rows):
    weights = np.exp(rows - rows.max(1, keepdims=True))
    weights[:, backbone(model).info.mask_id] = 0
    return weights / weights.sum(1, keepdims=True)
