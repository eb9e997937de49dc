"""The driver's side: the ledger, the join of rows and labels, and the commit."""
