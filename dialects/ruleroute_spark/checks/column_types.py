"""What the types of any engine mean for a check on Spark."""

from ruleroute.checks.column_types import NeutralTypes
from ruleroute.model.schema import Column
from ruleroute_spark.language.types import storage_of
from ruleroute_spark.sql.casts import Target
from ruleroute_spark.sql.text import QUOTED


class SparkTypes(NeutralTypes):
    quoted = QUOTED

    def takes_all(self, target: Column, given: Column) -> bool:
        return Target.of(target).takes_all(given)

    def is_text(self, column: Column) -> bool:
        return storage_of(column) == "STRING"
