"""Files of a Hugging Face repository, and their checksums."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from maskfront.errors import UserError

_GIT_DIGITS = 40


def download(repository: str, revision: str | None, patterns: list[str], *, progress: bool = False) -> Path:
    """Fetch the files that match, and return their folder in the hub's cache. Its name is the commit."""
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
    from huggingface_hub.utils import disable_progress_bars, enable_progress_bars  # type: ignore[attr-defined]

    (enable_progress_bars if progress else disable_progress_bars)()
    with _asking(repository, revision):
        try:
            return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
        except LocalEntryNotFoundError as error:
            if not (
                isinstance(error.__cause__, HfHubHTTPError) and error.__cause__.response.status_code == 404
            ):
                raise
        # A mirror's listing can name a commit that it lacks. Its files name the one that it holds.
        held = Path(hf_hub_download(repository, "config.json", revision=revision)).parent.name
        return Path(snapshot_download(repository, revision=held, allow_patterns=patterns))


def file_names(repository: str, commit: str) -> set[str]:
    """All the files of a commit that `download` has been asked for. It needs no network."""
    from huggingface_hub import get_cached_repo_tree

    with _asking(repository, commit):
        return {file.path for file in get_cached_repo_tree(repository, revision=commit)}


def listed_checksums(repository: str, commit: str) -> dict[str, str]:
    """By file, the SHA-256 that the hub lists for a large one, or Git's id of a small one."""
    from huggingface_hub import RepoFile, list_repo_tree

    with _asking(repository, commit):
        files = [one for one in list_repo_tree(repository, revision=commit) if isinstance(one, RepoFile)]
    return {file.path: file.lfs.sha256 if file.lfs else file.blob_id for file in files}


def checksum(path: Path, like: str | None = None) -> str:
    """A whole file's SHA-256, or Git's id of it if `like` is such an id."""
    is_git = like is not None and len(like) == _GIT_DIGITS
    digest = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if is_git else hashlib.sha256()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()


@contextmanager
def _asking(repository: str, revision: str | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub client raises its own errors, and those of its HTTP library.
        raise UserError(_explained(error, repository, revision)) from error


def _explained(error: Exception, repository: str, revision: str | None) -> str:
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

    if isinstance(error, GatedRepoError):
        return (
            f"model '{repository}' is gated. Accept its terms on its page of the Hugging Face hub, then run "
            "`hf auth login` or set HF_TOKEN, also on every node of a cluster."
        )
    if isinstance(error, RepositoryNotFoundError):
        return (
            f"model '{repository}' is not a folder here, and the Hugging Face hub has no such repository. "
            "Check the spelling, or run `hf auth login` if it is private."
        )
    if isinstance(error, RevisionNotFoundError):
        return f"model '{repository}' has no revision '{revision}'. Give a branch, tag or commit that it has."
    reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
    return (
        f"model '{repository}' is not a folder here and could not be fetched from the Hugging Face hub "
        f"({reason}). Check the spelling and the connection."
    )
