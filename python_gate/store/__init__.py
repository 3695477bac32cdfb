"""What is kept in a destination: the table, the quarantine and the history. Its SQL is the same for all of them."""
