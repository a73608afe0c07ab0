"""What is to be written, from builders or from other files, as a tree of nodes."""
