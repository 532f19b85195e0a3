"""Read and write the files that hold samples, without torch."""
