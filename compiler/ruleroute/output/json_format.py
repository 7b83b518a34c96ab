"""Results as JSON. The field names are a contract: add to them, never change them."""

import json
from dataclasses import asdict

from ruleroute.model.results import Compilation, Derivation, Explanation, Run


def to_json(result: Explanation | Compilation | Derivation | Run) -> str:
    data = asdict(result, dict_factory=lambda pairs: {k.removeprefix("rule_"): v for k, v in pairs})
    if isinstance(result, Compilation):
        data["files"] = list(result.files)
    if isinstance(result, Run) and result.command == "check":
        for table in data["tables"]:
            table["rows"] = {name: table["rows"][name] for name in ("input", "passed", "rejected")}
    return json.dumps(data, indent=2)
