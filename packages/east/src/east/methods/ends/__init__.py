"""The AdvancedEAST head: the cells at the two ends of a line of text predict its corners."""
