"""Learn2PD (arXiv:2509.25188): a tiny trained filter reads a block's confidences and says which are final.

`rule` decodes with the `network`. `fitter` collects the `traces` of an oracle and uses them for `training`.
"""

from maskfront_workloads.rules.learn2pd.fitter import Learn2PDFitter
from maskfront_workloads.rules.learn2pd.rule import Learn2PD

__all__ = ["Learn2PD", "Learn2PDFitter"]
