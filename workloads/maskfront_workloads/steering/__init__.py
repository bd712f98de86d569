"""Adaptive steering with sparse autoencoders ("Steering without breaking"), and its baselines.

`fitter` collects `activations`, trains the `autoencoder`, compares the classes (`contrasts`) and measures the
`profile`. What it has `learnt` is one part. `methods` turn that into a push, by `features` and `schedule`.
"""

from maskfront_workloads.steering.fitter import SteeringFitter
from maskfront_workloads.steering.methods import Contrastive, Pca, Probe, Sae

__all__ = ["Contrastive", "Pca", "Probe", "Sae", "SteeringFitter"]
