# examples/orders/ruleroute.yml
tables:
  orders:
    file: orders.csv
    rules:
      - primary_key: id
      - name: positive
        check: amount > 0
      - foreign_key: customer
        references: customers (id)
      - accepted_values: status
        values: [new, paid, shipped]
        severity: W
  customers:
    file: customers.csv
    rules:
      - not_null: country
