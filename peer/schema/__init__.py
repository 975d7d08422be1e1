"""What the rows of a cluster look like: columns, their spellings, and how a schema is inferred."""
