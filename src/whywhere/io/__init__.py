"""Reading and typing of tables, matching of category levels, CSV output, and partitioned execution."""
