"""Reading and writing text: files as people save them, names, prose and typed numbers."""
