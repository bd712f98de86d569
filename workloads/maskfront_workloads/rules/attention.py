"""What the rules that read attention share: which layers are pooled, and how sinks are removed."""

import numpy as np

from maskfront.methods import Canvas, Floats, Positions, Range, Rule, parameter

POOLED_LAYERS = 4
_SHORT_SEQUENCE = 100


class AttentionRule(Rule):
    layers: int = parameter(POOLED_LAYERS, "how many last layers the attention is averaged over", ge=1)
    tau_sink: float = parameter(
        0.01,
        "a key that draws more than this mean attention is a sink, and is ignored",
        search=Range(0.005, 0.2, "log"),
        family_defaults={"dream": 0.03},
        ge=0,
    )
    sink_floor: float = parameter(
        3.0, "below 100 tokens, a sink must also draw this many times the average; 0 as the authors", ge=0
    )

    def cleaned(self, canvas: Canvas, attention: Floats, queries: Positions) -> Floats:
        """The rows of these queries, with zero for sinks and for the query itself. They are not rescaled."""
        size = len(attention)
        # An average key draws 1 / size, so in a short sequence the authors' bar would make sinks of most.
        bar = max(self.tau_sink, self.sink_floor / size) if size < _SHORT_SEQUENCE else self.tau_sink
        if canvas.backbone.info.has_exact_cache:
            # Only the block's few queries are computed, and they all attend to it, so it holds no sink.
            is_kept = attention[canvas.view].mean(0) <= bar
            is_kept[canvas.view] = True
        else:
            is_kept = attention.mean(0) <= bar
        rows = attention[queries] * is_kept
        rows[np.arange(len(queries)), queries] = 0
        return rows
