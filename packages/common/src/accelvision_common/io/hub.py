"""Downloads sources named hf:OWNER/NAME. Only a source with this prefix is looked up on the Hugging Face Hub."""

import re
from functools import cache
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from accelvision_common.config.paths import HUB_PREFIX
from accelvision_common.errors import UserError, require

_SOURCE = re.compile(r"([^/@]+/[^/@]+)(?:@(refs/[^/]+/[^/]+|[^/]*))?(/.*)?")


def is_on_hub(source: str | Path) -> bool:
    return str(source).startswith(HUB_PREFIX)


@cache
def download(source: str, kind: Literal["dataset", "model"], default: str = "") -> Path:
    """Download hf:OWNER/NAME[@REVISION][/PATH]. PATH defaults to `default`, or else to the whole repository."""
    from huggingface_hub import errors, snapshot_download

    match = _SOURCE.fullmatch(source.removeprefix(HUB_PREFIX))
    if not match or ".." in source.split("/"):
        raise UserError(f"{source} is not of the form hf:OWNER/NAME[@REVISION][/PATH].")
    name, revision, inner = match[1], unquote(match[2] or ""), (match[3] or "").strip("/") or default
    wanted = [inner, f"{inner}/*"] if inner else None
    try:
        root = snapshot_download(name, repo_type=kind, revision=revision or None, allow_patterns=wanted)
    except Exception as error:  # the client, its HTTP library and the file system share no exception type
        causes = (error, error.__cause__)
        if any(isinstance(cause, errors.GatedRepoError) for cause in causes):
            reason = "it is gated. Accept its terms at https://huggingface.co, and run `hf auth login`."
        elif any(isinstance(cause, errors.RevisionNotFoundError) for cause in causes):
            reason = f"there is no such revision as {revision or 'main'}. In a branch's name, write / as %2F."
        else:
            detail = " ".join(line for line in str(error).splitlines()[:3] if line)
            reason = f"{detail} Check its name, and run `hf auth login` if it is private."
        raise UserError(f"Cannot fetch the {kind} {source}: {reason}") from None
    require(Path(root, inner).exists(), f"{source} has no {inner or 'files'}.")
    return Path(root, inner)
