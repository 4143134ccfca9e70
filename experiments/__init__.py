"""Config files, and the program that runs them."""
