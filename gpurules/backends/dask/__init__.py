"""The backend on a Dask cluster. Workers count their own rows, and the client adds and chooses."""
