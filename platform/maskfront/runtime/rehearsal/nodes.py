"""How a rehearsal's autoscaler makes its nodes."""

import uuid
from typing import Any
from unittest.mock import patch

from ray._private import ray_constants
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Nodes(FakeMultiNodeProvider):
    """Ray's nodes on one machine, each with a copy of its own of a job's working folder.

    They would share one, which each new node deletes and unpacks again under the running driver.
    """

    def _create_node_with_resources_and_labels(self, *arguments: Any) -> None:
        folder = f"runtime_resources_{uuid.uuid4().hex[:8]}"
        with self.lock, patch.object(ray_constants, "DEFAULT_RUNTIME_ENV_DIR_NAME", folder):
            super()._create_node_with_resources_and_labels(*arguments)
