"""The papers' methods: the Markov SVM, KMM, TL-MPM, parameter transfer and the matrix learners."""
