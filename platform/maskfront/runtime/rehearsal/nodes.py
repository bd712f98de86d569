"""The node provider that a rehearsal's autoscaler imports by name."""

from maskfront.runtime.ray_compat import local_node_provider

Nodes = local_node_provider()
