"""`combine` on a Dask cluster: series are spread over shards, and no process holds them all.

A run is four rounds of pure tasks. `survey` decides what holds for the whole table; `routing`
sends each row to its series' shard; `pooling` adds up what the shards learn together; and `shard`
runs an ordinary job on each. `job` makes those calls in order.
"""

from hedgerow.errors import HedgerowError

try:
    import dask.dataframe  # noqa: F401
except ImportError as error:
    raise HedgerowError(
        f"a cluster needs Dask: pip install 'dask[dataframe,distributed]' ({error})"
    ) from None

from hedgerow.integrations.cluster.command import combine_files
from hedgerow.integrations.cluster.job import ClusterCombiner, combine
from hedgerow.integrations.cluster.result import ClusterResult

__all__ = ["ClusterCombiner", "ClusterResult", "combine", "combine_files"]
