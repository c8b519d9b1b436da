"""How the engines differ, for the code that must not ask which engine it has."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Syntax:
    dialect: str
    """As sqlglot's parser calls it."""
    name_quote: str
    """Where it is not the double quote, that one opens a string."""
    backslash_escapes: bool = False
    """In every string, and not only in `E'...'`."""
    dollar_quotes: bool = False
    hash_comments: bool = False
    """`#` starts a comment, and `--` does only before a space."""
    nested_comments: bool = False
    versioned_comments: bool = False
    """What stands in `/*! ... */` is run."""
    bare_blocks: bool = False
    """A routine's body is an unquoted BEGIN ... END, with IF and LOOP blocks inside."""


@dataclass(frozen=True)
class Traits:
    product: str
    syntax: Syntax
    ddl_commits: bool = False


_MYSQL_SYNTAX = Syntax(
    "mysql",
    name_quote="`",
    backslash_escapes=True,
    hash_comments=True,
    versioned_comments=True,
    bare_blocks=True,
)
TRAITS = {
    "postgres": Traits(
        "PostgreSQL", Syntax("postgres", name_quote='"', dollar_quotes=True, nested_comments=True)
    ),
    "mysql": Traits("MySQL", _MYSQL_SYNTAX, ddl_commits=True),
    "mariadb": Traits("MariaDB", _MYSQL_SYNTAX, ddl_commits=True),
}
