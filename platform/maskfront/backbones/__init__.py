"""Checkpoints in, passes out.

`description.describe` reads a model's sizes and tokens without torch, through the architecture that
`registry` finds for its `model_type`. `backbone.load_backbone` puts its weights on a device.
"""

import os

# OpenMP's threads spin while they wait for each other. With a core taken by anything else, a scorer for one,
# that made a pass a hundred times slower. It is read when torch loads, which is after this.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
