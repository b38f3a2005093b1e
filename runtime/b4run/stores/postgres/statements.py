"""The checkpointer's SQL. Reading a checkpoint is one statement, and so is each write with its fence.

The parts of split items take one more for each level of their trees.
"""

from .leases import LIVE

_IN_NAMESPACE = "thread_id = %(thread)s AND namespace = %(namespace)s"

CHANNELS = f"SELECT channels FROM {{checkpoints}} WHERE {_IN_NAMESPACE} AND checkpoint_id = %(id)s"

# `LIMIT 1` keeps each step of the walk on the index, whatever the table's statistics say.
_LOAD = f"""
    WITH RECURSIVE found AS (
        SELECT * FROM {{checkpoints}} WHERE {_IN_NAMESPACE} AND WHICH ORDER BY checkpoint_id DESC LIMIT 1
    ), pending AS (
        SELECT * FROM {{writes}} WHERE {_IN_NAMESPACE} AND checkpoint_id = (SELECT checkpoint_id FROM found)
    ), reached (digest) AS (
        (SELECT unnest(chain_ends) FROM found UNION SELECT chain_end FROM pending)
        UNION
        SELECT (SELECT previous FROM {{items}} WHERE thread_id = %(thread)s AND digest = reached.digest)
        FROM reached
    )
    SELECT 'checkpoint', checkpoint_id, parent_id, type, 0, channels, NULL::bytea, data FROM found
    UNION ALL
    SELECT 'write', task_id, task_path, channel, position, NULL, NULL, value FROM pending
    UNION ALL
    SELECT 'item', NULL, NULL, type, 0, item.digest, previous, data FROM reached, LATERAL (
        SELECT * FROM {{items}} WHERE thread_id = %(thread)s AND digest = reached.digest LIMIT 1
    ) AS item
"""
LOAD_NEWEST = _LOAD.replace("WHICH", "true")
LOAD_BY_ID = _LOAD.replace("WHICH", "checkpoint_id = %(id)s")
PARTS = """
    SELECT item.* FROM unnest(%(digests)b::bytea[]) AS wanted, LATERAL (
        SELECT digest, previous, type, data FROM {items}
        WHERE thread_id = %(thread)s AND digest = wanted LIMIT 1
    ) AS item
"""

# The row lock makes a takeover wait for this write, or this write see the takeover.
_LEASED = (
    f"SELECT FROM {{threads}} WHERE thread_id = %(thread)s AND revision = %(revision)s AND {LIVE} FOR SHARE"
)
_NOT_BUSY = f"SELECT WHERE NOT EXISTS (SELECT FROM {{threads}} WHERE thread_id = %(thread)s AND {LIVE})"

_ITEMS = """
    INSERT INTO {items} SELECT %(thread)s, new.* FROM fence, unnest(
        %(digests)b::bytea[], %(previous)b::bytea[], %(types)s::text[], %(contents)b::bytea[]
    ) AS new ON CONFLICT DO NOTHING
"""
PUT = """
    INSERT INTO {checkpoints}
    SELECT %(thread)s, %(namespace)s, %(id)s, %(parent)s, %(channels)s, %(type)s, %(data)s, %(ends)b::bytea[]
    FROM fence
    ON CONFLICT (thread_id, namespace, checkpoint_id) DO UPDATE SET
        parent_id = excluded.parent_id, channels = excluded.channels, type = excluded.type,
        data = excluded.data, chain_ends = excluded.chain_ends
"""
PUT_WRITES = """
    INSERT INTO {writes}
    SELECT %(thread)s, %(namespace)s, %(id)s, %(task)s, place, %(path)s, channel, value, chain_end
    FROM fence, unnest(
        %(positions)s::integer[], %(channels)s::text[], %(values)b::bytea[], %(ends)b::bytea[]
    ) AS new (place, channel, value, chain_end)
    ON CONFLICT (thread_id, namespace, checkpoint_id, task_id, position) DO UPDATE SET
        task_path = excluded.task_path, channel = excluded.channel, value = excluded.value,
        chain_end = excluded.chain_end
    WHERE excluded.position < 0
"""
DELETE = """
    checkpoints AS (DELETE FROM {checkpoints} USING fence WHERE thread_id = %(thread)s),
    writes AS (DELETE FROM {writes} USING fence WHERE thread_id = %(thread)s),
    items AS (DELETE FROM {items} USING fence WHERE thread_id = %(thread)s)
"""


def with_items(insert: str, has_items: bool) -> str:
    return f"written AS ({insert})" + (f", added AS ({_ITEMS})" if has_items else "")


def fenced(changes: str, has_lease: bool) -> str:
    """The statement returns a row if the changes were allowed."""
    return f"WITH fence AS ({_LEASED if has_lease else _NOT_BUSY}), {changes} SELECT true FROM fence"
