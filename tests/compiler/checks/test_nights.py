"""Five nights of a shop's deliveries, with one command a night and no SQL."""

import pytest

from shop import SCHEMA, TABLES, command, customers, deliver, edit, ids, marked, outcomes


@pytest.mark.any_version
def test_five_nights_end_with_the_right_target_and_no_open_row(engine, work):
    engine.run(SCHEMA)
    work.tables(TABLES)

    def night(folder, *more, code=0):
        return command(work, engine, "load", "--folder", folder, "--replay", "open", *more, code=code)

    def backlog():
        lines = command(work, engine, "findings", "--open")["open"]
        return {(line["table"].partition(".")[2], line["rule"], line["owner"]): line["rows"] for line in lines}

    # Order 11 comes before its customer, a line of 12 is negative, and 14 is nobody's.
    orders = "10,1,30 11,6,5 12,2,7 14,99,1"
    lines = "10,1,10 10,2,20 11,1,5 12,1,9 12,2,-2 14,1,1"
    first = night(deliver(work, "1", customers=customers(1, 2, 3, 4, 5), orders=orders, lines=lines))
    assert outcomes(first) == {
        "customers": {"inserted": 5},
        "orders": {"inserted": 1, "rejected": 3},
        "lines": {"inserted": 2, "rejected": 4},
    }
    assert first["replays"] == []

    # The late parent.
    second = night(deliver(work, "2", customers=customers(1, 2, 3, 4, 5, 6)))
    assert outcomes(second) == {"customers": {"inserted": 1, "unchanged": 5}}
    assert outcomes(second["replays"][0]) == {
        "orders": {"inserted": 1, "rejected": 2},
        "lines": {"inserted": 1, "rejected": 3},
    }
    waiting = backlog()
    assert waiting["lines", "positive", None] == waiting["orders", "lines_together", "sales"] == 1
    command(work, engine, "findings", "--open", "--rows", "-o", "rejects.xlsx")
    assert marked("rejects.xlsx") == [("lines", "12", "amount"), ("orders", "14", "customer_id")]

    # The first night's files come again, under other names.
    third = night(deliver(work, "3", customers=customers(6, 5, 4, 3, 2, 1), orders=orders, lines=lines))
    assert outcomes(third) == {
        "customers": {"unchanged": 6},
        "orders": {"unchanged": 2, "rejected": 2},
        "lines": {"unchanged": 3, "rejected": 3},
    }
    assert backlog() == waiting

    # A snapshot that breaks off holds all of its delivery.
    cut = deliver(work, "4", customers=f"{customers(1, 2)} 3,c3@exa", orders="15,1,2", lines="15,1,2")
    assert [table["blocked"] for table in night(cut, code=1)["tables"]] == [True] * 3
    assert (ids(engine, "customers"), ids(engine, "orders")) == ([1, 2, 3, 4, 5, 6], [10, 11])

    # It comes whole, without customer 5. The workbook of three days ago has been corrected, and 14 given up.
    edit("rejects.xlsx", {("lines", "12,2"): {"amount": 2}, ("orders", "12"): {"total": 11}})
    dismissed = command(work, engine, "dismiss", "--run", 1, "--rule", "customer", "--reason", "a test order")
    assert [sum(dismissed[part].values()) for part in ("dismissed", "along")] == [1, 1]
    fifth = night(
        deliver(work, "5", customers=customers(1, 2, 3, 4, 6), orders="15,1,2", lines="15,1,2"),
        "--fixes",
        "rejects.xlsx",
    )
    assert outcomes(fifth)["customers"] == {"unchanged": 5, "missing": 1}

    assert ids(engine, "customers", "id, src, src_line, run") == [
        *((number, "1/customers.csv", number + 1, 1) for number in (1, 2, 3, 4)),
        (6, "2/customers.csv", 7, 2),
    ]
    assert ids(engine, "orders", "id, total") == [(10, 30), (11, 5), (12, 11), (15, 2)]
    assert ids(engine, "lines", "order_id, n, amount") == [
        (10, 1, 10), (10, 2, 20), (11, 1, 5), (12, 1, 9), (12, 2, 2), (15, 1, 2)
    ]  # fmt: skip
    left = command(work, engine, "findings", "--open", "--rows")
    assert (left["open"], left["rows"], left["open_rows"]) == ([], [], 0)
    assert command(work, engine, "load", "--replay", "open")["tables"] == []
