"""What is kept of each source: a pool of its rows and an SVM of all of them."""
