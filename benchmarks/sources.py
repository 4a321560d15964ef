"""A dataset's entry in the config, with its server running on loopback if it needs one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from benchmarks.jobs import DataSpec

QUERY = "select * from scores"


@contextmanager
def serve(data: DataSpec, path: Path) -> Iterator[dict]:
    if data.source == "postgresql":
        from tests.servers import start_postgres

        with start_postgres() as uri:
            pl.read_parquet(path).cast({"label": pl.Int16}).write_database("scores", uri, engine="adbc")
            yield {"sql": {"uri": uri, "query": QUERY}}
    elif data.source == "s3":
        from tests.servers import start_s3

        with start_s3() as (client, options):
            client.put_object(Bucket="scores", Key=path.name, Body=path.read_bytes())
            yield {"path": f"s3://scores/{path.name}", "storage_options": options}
    elif data.source == "sqlite":
        yield {"sql": {"uri": f"sqlite:///{path}", "query": QUERY}}
    else:
        yield {"path": str(path)}
