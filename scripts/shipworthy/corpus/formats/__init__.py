"""Read the rows of each file format, and write them back unchanged into kept and removed files."""
