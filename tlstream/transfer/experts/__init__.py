"""What the experts know before any label: views of the rows, and what each source says in them."""
