"""Classifier-free guidance: push away from what the model says without the prompt (arXiv:2502.09992)."""

from maskfront.methods import Canvas, Guidance, Look, Looks, Range, parameter


class ClassifierFree(Guidance):
    omega: float = parameter(0.0, "the strength; 0 skips the second pass", search=Range(0, 2), ge=0)

    @property
    def idle(self) -> bool:
        return self.omega == 0

    def guide(self, canvas: Canvas, look: Look) -> Looks:
        return (yield look.against(canvas.prompt, self.omega))
