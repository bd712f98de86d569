"""What a sample says about its mean: a one-sided test, and the confidence limit that follows from it."""

from abc import ABC, abstractmethod

from scipy.special import ndtri


class Evidence(ABC):
    """A sample of a variable that lies between `worst` and 1."""

    worst: float

    @abstractmethod
    def p_value(self, bound: float) -> float:
        """The p-value of "the mean is at most `bound`". It never falls as `bound` rises."""

    def lower_limit(self, alpha: float) -> float:
        """The bound below which the test rejects at level `alpha`, and above which it does not."""
        from scipy.optimize import brentq  # Late: it would double the time that importing this package takes.

        def surplus(bound: float) -> float:
            # In standard deviations the curve is nearly straight, and its root takes half as many steps.
            return ndtri(min(max(self.p_value(bound), 1e-300), 1 - 1e-12)) - ndtri(alpha)

        return self.worst if surplus(self.worst) >= 0 else brentq(surplus, self.worst, 1.0, xtol=1e-10)
