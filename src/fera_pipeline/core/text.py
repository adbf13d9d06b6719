"""Lists of names in messages."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

MAX_LISTED_NAMES = 20


def join_names(names: Sequence[object]) -> str:
    """List the first `MAX_LISTED_NAMES` of `names`, and count the rest."""
    hidden_count = len(names) - MAX_LISTED_NAMES
    listed = ", ".join(map(str, names[:MAX_LISTED_NAMES]))
    return f"{listed} and {hidden_count:,} more" if hidden_count > 0 else listed


def group_notices(notices_by_title: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """Return each notice once, after the titles of the files that it applies to."""
    titles_by_notice = defaultdict(list)
    for title, notices in notices_by_title:
        for notice in notices:
            titles_by_notice[notice].append(title)
    return [f"{join_names(titles)}: {notice}" for notice, titles in titles_by_notice.items()]
