"""hf:OWNER/NAME. Nothing but this prefix ever leads to the Hugging Face Hub."""

from functools import cache
from pathlib import Path
from typing import Literal

from accelvision_common.errors import UserError, require
from accelvision_common.paths import HUB_PREFIX


def is_on_hub(source: str | Path) -> bool:
    return str(source).startswith(HUB_PREFIX)


@cache
def download(source: str, kind: Literal["dataset", "model"], default: str = "") -> Path:
    """A local copy of hf:OWNER/NAME[@REVISION][/PATH]. Without a PATH, it is of `default` or else of everything."""
    from huggingface_hub import snapshot_download

    owner, _, rest = source.removeprefix(HUB_PREFIX).partition("/")
    repository, _, inner = rest.partition("/")
    name, _, revision = repository.partition("@")
    inner = inner.strip("/") or default
    require(owner and name and ".." not in inner.split("/"), f"{source} is not of the form hf:OWNER/NAME.")
    wanted = [inner, f"{inner}/*"] if inner else None
    try:
        root = snapshot_download(f"{owner}/{name}", repo_type=kind, revision=revision or None, allow_patterns=wanted)
    except Exception as error:  # the client's, its HTTP library's and the file system's share no type
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot fetch the {kind} {source}: {cause} Check its name, and run `hf auth login` if it is private."
        ) from None
    require(Path(root, inner).exists(), f"{source} has no {inner or 'files'}.")
    return Path(root, inner)
