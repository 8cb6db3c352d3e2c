question: How much faster is the bulk interface than plain INSERT statements?

data: {generate: orders, rows: 500000}

baseline: {method: insert}

sweep:
  method: [insert, bulk, driver_bulk, server_file, array]

# Each method's own encoding is part of what it costs.
timing: end_to_end
