"""Results as JSON. The field names are a contract: add to them, never change them."""

import json
from dataclasses import asdict

from ruleroute.model.results import Compilation, Result, Run


def to_json(result: Result) -> str:
    data = asdict(result, dict_factory=lambda pairs: {"class" if k == "rule_class" else k: v for k, v in pairs})
    if isinstance(result, Compilation):
        data["files"] = list(result.files)
    if isinstance(result, Run) and result.command == "check":
        for table in data["tables"]:
            counts = ("input", "passed", "rejected", *(["missing"] if table["rows"]["missing"] else []))
            table["rows"] = {name: table["rows"][name] for name in counts}
    return json.dumps(data, indent=2)
