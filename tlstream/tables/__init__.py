"""From users' tables to feature matrices: the schema and its encoding."""
