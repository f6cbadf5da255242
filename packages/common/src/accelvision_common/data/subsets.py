"""The splits of subsets that are named inside a file, where no flag can choose among them."""

from collections.abc import Collection, MutableMapping
from pathlib import Path

from accelvision_common.data.splits.names import TITLES, UNSPLIT, name_splits
from accelvision_common.errors import require


def subset_splits(names: Collection[str], source: Path | str, readings: MutableMapping[str, str]) -> dict[str, str]:
    """The split of each name, by `name_splits`. Beside a named split, a subset that names none is refused."""
    named = name_splits(names)
    others = sorted(set(names) - set(named))
    require(
        not (named and others),
        f"{source} has named splits ({', '.join(sorted(named))}), and also {', '.join(others[:5])}, which names none. "
        "Rename it to train, val or test, or export each subset alone for --data, --val-data and --test-data.",
    )
    readings.update({f"subset {name}": f"{TITLES[split]} data" for name, split in sorted(named.items())})
    return {name: named.get(name, UNSPLIT) for name in names}
