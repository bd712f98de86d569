"""An autoscaling Ray cluster on one machine, for `maskfront rehearse`."""
