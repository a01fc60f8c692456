"""Write the files that the project ships."""
