"""Short, stable names for values."""

from hashlib import blake2b

import orjson


def digest(*values: object) -> str:
    """Of JSON values and dataclasses. The same in every process."""
    return blake2b(orjson.dumps(values, option=orjson.OPT_SORT_KEYS), digest_size=8).hexdigest()
