"""What only bags need: the choice of embedding, folds, and their own sampling error."""
