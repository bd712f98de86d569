"""Parses output locations, and checks that they outlive the job that writes to them."""

import os
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from maskfront.errors import UserError

LASTING = "a folder on shared storage, or an s3:// or gs:// URI"
_JOB_WORKING_DIR = re.compile(r"/session_[^/]+/runtime_resources\w*(/|$)")
_MOUNTS = Path("/proc/self/mountinfo")
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://|(s3|gs):/")
"""`Path` turns `s3://bucket` into `s3:/bucket`, which must not become a folder called `s3:`."""


def is_uri(location: str | Path) -> bool:
    return bool(_URI.match(str(location)))


def parse(location: str | Path) -> Path | str:
    """Normalise a location to an absolute path, or to an object store's URI without a trailing slash."""
    text = str(location)
    match = _URI.match(text)
    if not match:
        return Path(location).expanduser().resolve()
    scheme, rest = (match[1] or match[2]).lower(), text[match.end() :]
    if scheme == "file":
        return Path(unquote(urlsplit(text).path)).resolve()
    if scheme not in ("s3", "gs"):
        raise UserError(f"{scheme}:// is not a kind of location that maskfront knows. Give {LASTING}.")
    if re.match(r"[^/]*[:@]", rest) or "?" in rest:  # Not quoted back, as it may hold a secret.
        raise UserError(
            f"the {scheme}:// URI holds a key or options, which would go into logs and records. Set them "
            "in the environment instead, as with AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL."
        )
    names = [name for name in rest.split("/") if name]
    if not names or {".", ".."} & set(names):
        raise UserError(f"'{text}' names no folder. Write it as {scheme}://BUCKET/FOLDER.")
    return f"{scheme}://{'/'.join(names)}"


def in_a_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def portable(path: Path) -> str:
    """Format an absolute path for a spec. One in a Ray job's working folder is made relative, since that
    folder has another name on each node and at each submission."""
    if _JOB_WORKING_DIR.search(path.as_posix()) and path.is_relative_to(Path.cwd()):
        return f"./{path.relative_to(Path.cwd()).as_posix()}"
    return str(path)


def why_it_vanishes(path: Path) -> str | None:
    """Say why an absolute path will be deleted when this job ends, or return None."""
    if _JOB_WORKING_DIR.search(path.as_posix()):
        return "is in the job's copy of its working folder, which Ray deletes when the job ends"
    if "RAY_USAGE_STATS_KUBERAY_IN_USE" in os.environ and _belongs_to_pod(path):  # KubeRay always sets it.
        return "is on this pod's own disk, which is deleted with the pod"
    return None


def refuse_if_it_vanishes(path: Path, mend: str = f"Give --out {LASTING}.") -> None:
    reason = why_it_vanishes(path)
    if reason:
        raise UserError(f"{path} {reason}. {mend}")


def _belongs_to_pod(path: Path) -> bool:
    """Whether it is on the container's root, in memory or on an `emptyDir`, and not on a lasting volume."""
    deepest, ephemeral = -1, False
    for line in _MOUNTS.read_text().splitlines():
        where, _, what = line.partition(" - ")
        root, point = where.split()[3:5]
        mount = PurePosixPath(point.replace(r"\040", " "))
        if path.is_relative_to(mount) and len(mount.parts) >= deepest:
            deepest = len(mount.parts)
            ephemeral = point == "/" or what.startswith("tmpfs ") or "kubernetes.io~empty-dir" in root
    return ephemeral
