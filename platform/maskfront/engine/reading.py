"""Applies the head where it is read, and reduces logits on the device to a few numbers a row."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from maskfront.backbones.backbone import Backbone
from maskfront.backbones.device import to_device
from maskfront.backbones.feed import Activations
from maskfront.engine.query import Mix, Pass, Query, Sampling
from maskfront.engine.request import DecodeError
from maskfront.methods import Filter, Look, Positions, Readout, Signal

_ID_COLUMNS = ("token", "best", "top_ids")
_ON_DEVICE = "expected_embeddings"
"""The one signal that is not copied to the host."""
_LOG_OF_NOTHING = -1e4
"""Finite, so that a token that is ruled out adds 0 to the entropy, and not NaN."""


@dataclass(frozen=True)
class Wanted:
    """The rows and signals to compute for a query. The memo asks for more than the look does."""

    query: Query
    rows: Positions
    signals: Collection[Signal]

    @classmethod
    def of(cls, query: Query, rows: Iterable[int], signals: Collection[Signal]) -> Self:
        return cls(query, np.array(sorted(set(rows)), np.int64), signals)


@dataclass(frozen=True)
class Table:
    """Reduced logits: one entry of each column for each of the sorted `rows`."""

    rows: Positions
    columns: dict[str, NDArray[Any]]
    attention: NDArray[np.float32] | None = None
    hidden: Tensor | None = None
    expected_embeddings: Tensor | None = None

    def readout(self, query: Query) -> Readout:
        """Exactly what the query's look asked for, so a rule sees the same with and without the memo."""
        look = query.look
        names = ["token", "confidence", *(name for name in look.signals if name != _ON_DEVICE)]
        names += ["best"] * ("peak" in look.signals) + ["top_ids", "top_probabilities"] * bool(look.top_k)
        names += ["js_drift"] * bool(look.js_top_k) + ["candidate_probabilities"] * (
            look.candidates is not None
        )
        places = self.rows.searchsorted(look.rows)
        if math.isnan(sum(self.columns["confidence"][places].tolist())):
            raise DecodeError("the logits hold NaN or infinity; try dtype float32, or weaker guidance")
        arrays: dict[str, Any] = {}
        for name in names:
            column = self.columns[name]
            arrays[name] = array = np.empty((len(query.standing), *column.shape[1:]), column.dtype)
            array.fill(-1 if name in _ID_COLUMNS else np.nan)
            array[look.rows] = column[places]
        if self.attention is not None:
            arrays["attention"] = _attention_by_position(self.attention, query)
        if self.hidden is not None:
            arrays["hidden"] = _hidden_by_position(self.hidden, query)
        if self.expected_embeddings is not None:
            arrays[_ON_DEVICE] = self.expected_embeddings
        return Readout(**arrays)


def _attention_by_position(attention: NDArray[np.float32], query: Query) -> NDArray[np.float32]:
    """A block model computes only the block's queries, and a dropped mask has none. Their rows are 0."""
    ran = query.mix.main
    keys = ran.key_positions()
    if keys is None:
        return attention.copy()
    whole = np.zeros((len(query.standing),) * 2, np.float32)
    whole[np.ix_(keys[ran.fed.start :], keys)] = attention
    return whole


def _hidden_by_position(hidden: Tensor, query: Query) -> Tensor:
    ran = query.mix.main
    keys = ran.key_positions()
    if keys is None:
        return hidden
    whole = hidden.new_zeros(len(hidden), len(query.standing), hidden.shape[2])
    whole[:, to_device(keys[ran.fed.start :], hidden.device)] = hidden
    return whole


@torch.inference_mode()
def read(backbone: Backbone, wanted: Sequence[Wanted]) -> list[Table]:
    """A table for each query, all of whose passes have run."""
    alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for index, one in enumerate(wanted):
        query, look = one.query, one.query.look
        candidates = None if look.candidates is None else look.candidates.shape[1]
        alike[query.sampling, look.top_k, look.js_top_k, candidates, query.previous is None].append(index)
    reduced = [_columns(backbone, [wanted[index] for index in indexes]) for indexes in alike.values()]
    embeddings = [columns.pop(_ON_DEVICE, None) for columns in reduced]
    outputs = [_output(one.query.mix.main) for one in wanted]
    watched = {index: out.attention for index, out in enumerate(outputs) if out.attention is not None}
    *fetched, attention = _to_host([*reduced, watched])
    tables: dict[int, Table] = {}
    for indexes, columns, expected in zip(alike.values(), fetched, embeddings, strict=True):
        start = 0
        for index in indexes:
            rows = wanted[index].rows
            # Copies, or an entry of the memo would keep the whole batch's arrays alive.
            own = {name: column[start : start + len(rows)].copy() for name, column in columns.items()}
            weights = attention[index].copy() if index in attention else None
            hidden = _hidden(outputs[index], wanted[index].query.look, backbone.info.shifted)
            own_expected = None if expected is None else expected[start : start + len(rows)]
            tables[index] = Table(rows, own, weights, hidden, own_expected)
            start += len(rows)
    return [tables[index] for index in range(len(wanted))]


def _to_host(groups: list[dict[Any, Tensor]]) -> list[dict[Any, NDArray[Any]]]:
    """Everything in one copy, so the host waits for the device once a step. Ids are exact in float32."""
    tensors = [tensor.flatten().float() for group in groups for tensor in group.values()]
    flat, start = torch.cat(tensors).cpu().numpy() if tensors else np.empty(0), 0
    fetched: list[dict[Any, NDArray[Any]]] = [{} for _ in groups]
    for group, arrays in zip(groups, fetched, strict=True):
        for name, tensor in group.items():
            array = flat[start : (start := start + tensor.numel())].reshape(tensor.shape)
            arrays[name] = array.astype(np.int64) if name in _ID_COLUMNS else array
    return fetched


def _output(ran: Pass) -> Activations:
    assert ran.output is not None, "the batcher reads only what has run"
    return ran.output


def _hidden(output: Activations, look: Look, shifted: bool) -> Tensor | None:
    if not output.hidden:
        return None
    hidden = torch.stack([*output.hidden[:-1], output.features] if look.final_norm else output.hidden)
    return torch.cat((hidden[:, :1], hidden[:, :-1]), 1) if shifted else hidden


def _columns(backbone: Backbone, group: list[Wanted]) -> dict[str, Tensor]:
    first, device = group[0].query, backbone.device
    signals = {signal for one in group for signal in one.signals}
    inputs = {"features": _features(backbone, [(one.query.mix, one.rows) for one in group])}
    if first.previous:
        inputs["before"] = _features(
            backbone, [(w.query.previous, w.rows) for w in group if w.query.previous]
        )
    if "held" in signals:
        standing = [one.query.standing[one.rows] for one in group]
        inputs["standing"] = to_device(np.concatenate(standing).clip(0), device)  # NO_MASK is no token.
    if first.look.candidates is not None:
        candidates = [w.query.look.candidates[w.rows] for w in group if w.query.look.candidates is not None]
        inputs["candidates"] = to_device(np.concatenate(candidates).clip(0), device)
    if first.uniforms is not None:
        draws = np.concatenate([w.query.uniforms[w.rows] for w in group if w.query.uniforms is not None])
        inputs["uniforms"] = to_device(draws.astype(_sampling_dtype(device)), device)
    # On a CPU, a piece stays under the size from which the allocator asks the system for fresh pages.
    logits_at_once = 1 << (22 if device.type == "cpu" else 26)
    at_once = max(1, logits_at_once // backbone.info.vocab_size)
    pieces = [
        _reduce(backbone, first.sampling, signals, first.look, **dict(zip(inputs, chunk, strict=True)))
        for chunk in zip(*(tensor.split(at_once) for tensor in inputs.values()), strict=True)
    ]
    return {name: torch.cat([piece[name] for piece in pieces]) for name in pieces[0]}


def _features(backbone: Backbone, reads: list[tuple[Mix, Positions]]) -> Tensor:
    """The head's input at the rows to read. Guidance mixes here, so the head runs once for both passes."""

    def gather(passes: list[Pass]) -> Tensor:
        features = [_output(ran).features for ran in passes]
        starts = np.cumsum([0, *(tensor.shape[0] for tensor in features)])
        rows = [
            start + ran.feed_rows(wanted)
            for start, ran, (_, wanted) in zip(starts, passes, reads, strict=False)
        ]
        return torch.cat(features)[to_device(np.concatenate(rows), backbone.device)]

    main = gather([mix.main for mix, _ in reads])
    if not any(mix.contrast for mix, _ in reads):
        return main
    contrast = gather([mix.contrast or mix.main for mix, _ in reads])
    omegas = np.repeat(
        np.array([mix.omega for mix, _ in reads], np.float32), [len(rows) for _, rows in reads]
    )
    return main + to_device(omegas, backbone.device)[:, None] * (main.float() - contrast)


def _reduce(
    backbone: Backbone,
    sampling: Sampling,
    signals: set[Signal],
    look: Look,
    features: Tensor,
    before: Tensor | None = None,
    standing: Tensor | None = None,
    candidates: Tensor | None = None,
    uniforms: Tensor | None = None,
) -> dict[str, Tensor]:
    logits = _logits(backbone, sampling, features)
    best = token = logits.argmax(-1, keepdim=True)
    if uniforms is not None:
        tempered = logits if sampling.filter else logits / sampling.temperature
        token = _sample(_filtered(tempered, Filter(sampling.top_p)), uniforms)
    out = {"log_total": logits.logsumexp(-1)} if "log_total" in signals else {}
    probabilities = _without(logits, sampling.deferred).softmax(-1)
    out |= {"token": token[:, 0], "confidence": probabilities.gather(1, token)[:, 0]}
    if "peak" in signals:
        out["best"], out["peak"] = best[:, 0], probabilities.gather(1, best)[:, 0]
    if signals & {"margin", "gap"}:
        top_logits, top_ids = logits.topk(2)
        out["gap"] = top_logits[:, 0] - top_logits[:, 1]
        out["margin"] = -probabilities.gather(1, top_ids).diff()[:, 0]
    if "entropy" in signals:
        out["entropy"] = -logits.log_softmax(-1).clamp_min_(_LOG_OF_NOTHING).mul_(probabilities).sum(-1)
    if _ON_DEVICE in signals:
        out[_ON_DEVICE] = backbone.expected_embeddings(probabilities)
    if standing is not None:
        out["held"] = probabilities.gather(1, standing[:, None])[:, 0]
    if candidates is not None:
        out["candidate_probabilities"] = probabilities.gather(1, candidates)
    earlier = None
    if before is not None:
        earlier = _without(_logits(backbone, sampling, before), sampling.deferred).softmax(-1)
    if "drift" in signals:
        out["drift"] = _kl_drift(probabilities, earlier)
    if look.js_top_k:
        out["js_drift"] = _js_drift(probabilities, earlier, look.js_top_k)
    if look.top_k:
        out["top_probabilities"], out["top_ids"] = probabilities.topk(min(look.top_k, logits.shape[1]))
    return out


def _kl_drift(now: Tensor, earlier: Tensor | None) -> Tensor:
    if earlier is None:
        return now.new_full((len(now),), torch.inf)
    return (now * ((now + 1e-12).log() - (earlier + 1e-12).log())).sum(-1)


def _js_drift(now: Tensor, earlier: Tensor | None, top_k: int) -> Tensor:
    if earlier is None:
        return now.new_full((len(now),), torch.nan)
    p, top_ids = now.topk(min(top_k, now.shape[1]))
    q = earlier.gather(1, top_ids)
    middle = ((p + q) / 2).clamp_min(torch.finfo(p.dtype).tiny)
    return (p.xlogy(p / middle) + q.xlogy(q / middle)).sum(-1).clamp_min(0) / 2


def _logits(backbone: Backbone, sampling: Sampling, features: Tensor) -> Tensor:
    logits = _without(backbone.logits(features), sampling.banned)
    if sampling.divisor != 1:
        logits /= sampling.divisor
    return _filtered(logits / (sampling.temperature or 1), sampling.filter) if sampling.filter else logits


def _without(logits: Tensor, tokens: tuple[int, ...]) -> Tensor:
    """Rules the tokens out in place."""
    for token in tokens:
        logits[:, token] = -torch.inf
    return logits


def _filtered(logits: Tensor, cut: Filter) -> Tensor:
    if cut.top_p < 1:
        ordered, order = logits.sort(descending=True, stable=True)
        probabilities = ordered.softmax(-1)
        beyond = probabilities.cumsum(-1) - probabilities > cut.top_p
        logits = logits.masked_fill(beyond.scatter(1, order, beyond), -torch.inf)
    if cut.top_k:
        floor = logits.topk(min(cut.top_k, logits.shape[1])).values[:, -1:]
        logits = logits.masked_fill(logits < floor, -torch.inf)
    return logits


def _sample(logits: Tensor, uniforms: Tensor) -> Tensor:
    """Invert each row's distribution at its own draw, which ties the sample to the item and not the batch."""
    cumulative = logits.softmax(-1, dtype=uniforms.dtype).cumsum(-1)
    total = cumulative[:, -1:]
    point = torch.minimum(uniforms[:, None] * total, total * (1 - torch.finfo(total.dtype).eps))
    return torch.searchsorted(cumulative, point, right=True).clamp_max(logits.shape[1] - 1)


def _sampling_dtype(device: torch.device) -> type[np.floating]:
    """Float32 cuts off a large vocabulary's tail, like a lower temperature. MPS has nothing better."""
    return np.float32 if device.type == "mps" else np.float64
