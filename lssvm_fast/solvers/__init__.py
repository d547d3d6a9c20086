"""Training algorithms, one to a file, free of scikit-learn."""
