"""What to do about the setup errors that come of loading one server's dump on another."""

from lockprobe.model.results import Server, StepError

_OWN_SERVER = "let lockprobe start the server"


def mend_for(error: StepError, server: Server) -> str | None:
    match error.code:
        case "1273" if "_0900_" in error.message:
            return (
                f"That collation is MySQL 8's, {server} lacks it, and SQL is never translated. "
                "Run with --db mysql, or give 'mariadb:' a copy of the file with "
                "utf8mb4_unicode_520_ci in its place."
            )
        case "1273" if "_uca1400_" in error.message:
            return (
                f"That collation is a newer MariaDB's, {server} lacks it, and SQL is never "
                "translated. Run with --db mariadb:11.4, or use a copy of the file with "
                "utf8mb4_unicode_520_ci in its place."
            )
        case "1231" if "NO_AUTO_CREATE_USER" in error.message:
            return (
                "MySQL 8 lacks that mode, which dumps from MariaDB and MySQL 5.7 set around "
                "triggers and routines. Run with --db mariadb, or give 'mysql:' a copy of the "
                "file without it."
            )
        case "1419":
            return (
                "While the binary log is on, only an administrator may create triggers and "
                "functions. Set log_bin_trust_function_creators on the server, pass "
                f"--use-url-account with an administrator's URL, or {_OWN_SERVER}."
            )
        case "1153":
            return "Dump with a smaller --net-buffer-length, or raise max_allowed_packet."
        case "42501":
            return (
                "On a URL's server, setup runs as a throwaway role that is no superuser. Pass "
                f"--use-url-account with a superuser's URL, or {_OWN_SERVER}."
            )
    return None
