from lib.database import select


def list_tables() -> list[str]:
    """List the tables, each as the SQL that made it."""
    _, rows = select("SELECT sql FROM sqlite_master ORDER BY name")
    return [sql for (sql,) in rows]
