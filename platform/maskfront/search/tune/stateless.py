"""A base for what we hand to Tune, which pickles its searcher, scheduler, stoppers and callbacks."""

from typing import Any


class Stateless:
    """Pickles as nothing. A search resumes from the sweep folder, since Tune's snapshots lose trials."""

    def __getstate__(self) -> dict[str, Any]:
        return {}
