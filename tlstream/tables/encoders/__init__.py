"""How each kind of column becomes numbers, once the schema is settled."""
