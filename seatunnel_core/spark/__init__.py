"""Any source or sink in your own PySpark code: `spark.dataSource.register(SeaTunnelDataSource)`."""

from seatunnel_core.spark.data_source import SeaTunnelDataSource

__all__ = ["SeaTunnelDataSource"]
