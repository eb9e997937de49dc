"""The dual solver, the Markov chain and MarkovSVC."""
