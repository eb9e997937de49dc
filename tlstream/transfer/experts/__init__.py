"""The experts, one to a file. `roster` lists them, and `expert` says what one is."""
