"""How SQL Server 2019 says what standard SQL leaves open. It has no regular expressions, arrays or percentiles."""

PHRASES = {
    "length": "LEN({0})",
    "not_empty": "{0} <> ''",
    "multiple_of": "CAST({0} AS decimal(38, 10)) % {1} = 0",
    # A list of names must name every column, so this takes only a query that gives one value.
    "first_value": "{0}",
    "now": "SYSDATETIME()",
    "ago": "DATEADD({1}, -{0}, SYSDATETIME())",
    "later": "DATEADD({2}, {1}, {0})",
    "stddev_samp": "STDEV({0})",
    "stddev_pop": "STDEVP({0})",
    "var_samp": "VAR({0})",
    "var_pop": "VARP({0})",
    "age": "DATEDIFF_BIG(second, {0}, SYSUTCDATETIME())",
}
