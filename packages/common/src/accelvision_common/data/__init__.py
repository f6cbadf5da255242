"""Reading and checking users' files, and turning them into batches."""
