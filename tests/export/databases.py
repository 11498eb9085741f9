"""SQL exports run in DuckDB, SQLite and PostgreSQL. A table is a Polars frame."""

import json
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import duckdb
import polars as pl
import pytest

from tests.export.programs import UNPRIVILEGED, program, server, server_folder

try:
    from psycopg import Error as PostgreSQLError
except ImportError:
    PostgreSQLError = duckdb.Error

DATABASE_ERRORS = (duckdb.Error, sqlite3.Error, PostgreSQLError)
ROW = "row number"
POSTGRESQL_TYPES = {
    pl.Float64: "float8",
    pl.Float32: "real",
    pl.Int64: "bigint",
    pl.Boolean: "boolean",
    pl.String: "text",
    pl.Date: "date",
    pl.Time: "time",
    pl.Duration("us"): "interval",
    pl.Datetime("us"): "timestamp",
    pl.Datetime("us", "Asia/Tokyo"): "timestamptz",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def select(expression):
    return f"SELECT {expression} FROM t ORDER BY {quoted(ROW)}"


def numbered(table):
    return table.with_columns(pl.int_range(pl.len()).alias(ROW))


def run_duckdb(rules, table, **asked):
    query = select(rules.to_sql("duckdb", **asked))
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'America/Lima'")
        connection.register("given", numbered(table).to_arrow())
        connection.execute("CREATE TABLE t AS FROM given")
        return [value for (value,) in connection.execute(query).fetchall()]


def run_sqlite(rules, table, output="label", **asked):
    query, table = select(rules.to_sql("sqlite", output, **asked)), numbered(table)
    rows = [[c.isoformat() if hasattr(c, "isoformat") else c for c in r] for r in table.rows()]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE t ({', '.join(map(quoted, table.columns))})")
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.width)})", rows)
        values = [value for (value,) in connection.execute(query)]
    are_lists = output == "reasons" or (output == "label" and rules.label_form != "single")
    return list(map(json.loads, values)) if are_lists else values


@contextmanager
def postgresql():
    psycopg = pytest.importorskip("psycopg", reason="install the extra 'engines'")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb = Path(program("initdb", *debian))
    with server_folder() as folder:
        # The C locale knows no letter beyond ASCII, so the export can lean on none.
        create = [initdb, "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"]
        subprocess.run(create, cwd=folder, check=True, stdout=subprocess.DEVNULL, **UNPRIVILEGED)
        start = [initdb.with_name("postgres"), "-D", "data", "-F", "-h", "", "-k", folder]
        with (
            server(start, folder, lambda log: "ready to accept" in log, signal.SIGINT),
            psycopg.connect(host=str(folder), port=5432, user="test", dbname="postgres") as db,
        ):
            db.autocommit = True
            db.execute("SET TimeZone = 'America/Lima'; SET standard_conforming_strings = off")
            yield partial(run_postgresql, db)


def run_postgresql(connection, rules, table, **asked):
    query, table = select(rules.to_sql("postgresql", **asked)), numbered(table)
    columns = (f"{quoted(name)} {POSTGRESQL_TYPES[kind]}" for name, kind in table.schema.items())
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE t ({', '.join(columns)})")
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in table.rows():
                copy.write_row(row)
        return [value for (value,) in cursor.execute(query)]
