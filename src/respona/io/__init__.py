"""Tables, arrays and the run folder: files, whichever family they serve."""
