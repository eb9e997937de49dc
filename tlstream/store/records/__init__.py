"""The records that a snapshot is made of, declared apart from the classes that use them."""
