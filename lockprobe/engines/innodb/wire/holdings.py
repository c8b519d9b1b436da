"""What a connection may hold, so that its end can take its turn as a statement."""

from lockprobe.engines.innodb.xid import read_xa


class Holdings:
    def __init__(self, *, routines_take_names: bool) -> None:
        self._may_hold_a_name = routines_take_names
        self.xa_ending: list[str] | None = None
        """What rolls back the XA transaction that it is in. A prepared one outlives it."""

    def follow(self, sql: str, *, has_failed: bool, is_open: bool) -> None:
        """For each statement, once it has ended."""
        self._may_hold_a_name = self._may_hold_a_name or "get_lock" in sql.lower()
        match None if has_failed else read_xa(sql):
            case "START" | "BEGIN", xid:
                self.xa_ending = [f"XA END {xid}", f"XA ROLLBACK {xid}"]
            case "END", xid:
                self.xa_ending = [f"XA ROLLBACK {xid}"]
            case "PREPARE", _ if is_open:  # MySQL has handed it over already.
                self.xa_ending = []
            case _, _:
                self.xa_ending = None

    def letting_go(self, *, is_open: bool, locks_tables: bool) -> list[str]:
        """The SQL that frees what the end of the connection would. There may be none."""
        steps = []
        if self.xa_ending is not None:
            steps += self.xa_ending
        elif is_open:
            steps.append("ROLLBACK")
        if locks_tables:
            steps.append("UNLOCK TABLES")
        if self._may_hold_a_name:
            steps.append("DO RELEASE_ALL_LOCKS()")
        return steps
