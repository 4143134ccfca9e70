"""Reading data sets and label files, and drawing batches from them."""
